package local

import (
	"sync/atomic"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// One merge takes few enough parts to end in time, and fewer after one has failed.
const (
	maxParts     = 1024
	partsOnRetry = 64
	bytesOnRetry = 4 << 20
)

// A Job is a copy of a queued write or delete, which the writer works on with no
// mutex held. It has one of Record, Parts and Delete.
type Job struct {
	Address cell.Address
	Link    any

	Record   cell.Record
	Parts    []cell.Record // shared, so never to be changed
	Outdates cell.Stamp    // the newest queued part that makes its range a miss
	Delete   cell.Stamp
	Scope    cell.Scope

	// The writer sets one of these if the job is not stored.
	Err  error // the store failed, so it is tried again
	Lost error // it is given up

	write     *write
	tombstone *tombstone
}

// A Quota is how much one call may take. The last job may overrun Bytes.
type Quota struct {
	Jobs  int
	Bytes int64
}

// Spent reports whether no more may be taken.
func (q *Quota) Spent() bool { return q.Jobs <= 0 || q.Bytes <= 0 }

// HasWrites reports whether any answer of the table is queued.
func (t *Table) HasWrites() bool { return t.queue.held.Load() > 0 }

// HasDeletes reports whether any delete of the table is queued.
func (t *Table) HasDeletes() bool { return t.deletes.held.Load() > 0 }

// TakeDeletes appends queued deletes to jobs, until quota is spent or none is left.
func (t *Table) TakeDeletes(jobs []Job, quota *Quota) []Job {
	t.sweep(&t.nextDelete, quota, func(s *shard) {
		for d := s.deletes.first(); d != nil && !quota.Spent(); d = s.deletes.first() {
			s.deletes.remove(&d.node)
			d.taken = true
			jobs = append(jobs, Job{Address: d.address, Link: d.link, Delete: d.stamp, Scope: d.scope, tombstone: d})
			quota.Jobs--
		}
	})
	return jobs
}

// TakeWrites appends the answers that are due to jobs, until quota is spent or none
// is left. In that case nextDue is when another will be, or zero if none is waiting.
func (t *Table) TakeWrites(jobs []Job, quota *Quota, now cell.Time) (_ []Job, nextDue cell.Time) {
	pressed := t.state.Pressed()
	t.sweep(&t.nextPut, quota, func(s *shard) {
		// A deferred write joins the line, or a stream of changes would starve it.
		for w := s.deferred.first(); w != nil; w = s.deferred.first() {
			if w.due > now && !pressed {
				if nextDue == 0 || w.due < nextDue {
					nextDue = w.due
				}
				break
			}
			w.urgent = true
			w.moveTo(&s.urgent)
		}
		for w := s.urgent.first(); w != nil && !quota.Spent(); w = s.urgent.first() {
			if s.takeable(w) {
				jobs = append(jobs, s.take(w))
				quota.Jobs, quota.Bytes = quota.Jobs-1, quota.Bytes-w.size
			}
		}
	})
	return jobs, nextDue
}

// sweep visits the shards in turn, from where the last sweep stopped. A batch so
// comes from few shards, and touches few pages of a store that sorts its keys.
func (t *Table) sweep(next *atomic.Uint32, quota *Quota, visit func(*shard)) {
	for range t.shards {
		if quota.Spent() {
			return
		}
		s := &t.shards[next.Add(1)%cell.Shards]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

// takeable reports whether w is to be written now. If not, it has left its list.
func (s *shard) takeable(w *write) bool {
	e := w.entry
	if s.discardUpTo(e, s.hiddenUpTo(e), nil) {
		s.counts.Merged++
	}
	if e.write != nil && w.parts == nil && w.stamp != e.record.Stamp {
		s.removeWrite(w, nil) // the store has a newer answer
	}
	if e.write == nil {
		s.release(e)
		return false
	}
	if e.holds > 0 {
		w.moveTo(nil)
	}
	return e.holds == 0
}

func (s *shard) take(w *write) Job {
	w.moveTo(nil)
	w.entry.settle()
	w.taken, w.urgent = true, false
	j := Job{Address: w.entry.address, Link: w.link, Record: w.entry.record, write: w}
	p := w.parts
	if p == nil {
		return j
	}
	n := min(len(p.records), maxParts)
	if w.failed {
		n = 0
		for bytes := int64(0); n < min(len(p.records), partsOnRetry) && bytes < bytesOnRetry; n++ {
			bytes += partSize(&p.records[n])
		}
	}
	j.Parts, j.Outdates = p.records[:n:n], p.outdates
	p.taken = n
	w.moveTo(&s.merging)
	if n < len(p.records) {
		w.urgent, w.renewed = true, p.tickets[n]
	}
	return j
}

// Finish takes a job out of the queue, or puts it back if it failed. It reports
// whether what it stored has been outdated already.
func (t *Table) Finish(j *Job, now cell.Time) (outdated bool) {
	if j.Record.Stamp != 0 && j.Err == nil && j.Lost == nil {
		t.state.noteWritten(j.Address.ID(), &j.Record)
	}
	s := t.lock(&j.Address)
	defer s.mu.Unlock()
	if j.Err != nil {
		s.counts.Retried++
	}
	if j.tombstone != nil {
		return s.finishDelete(j.tombstone, j.Err)
	}

	w := j.write
	w.taken, w.failed = false, j.Err != nil
	if p := w.parts; p != nil {
		if len(p.records) == p.taken {
			w.renewed = 0 // any that came since have been dropped
		}
		p.taken = 0
	}
	if w.failed {
		w.urgent, w.renewed = true, 0
		s.file(w)
		return false
	}
	if j.Lost == nil {
		s.counts.Written++
	}
	if w.renewed == 0 {
		s.removeWrite(w, j.Lost)
		s.release(w.entry)
		return false
	}
	s.tellWaiters(w.ticket, w.renewed, j.Lost)
	if w.parts != nil {
		s.shrink(w, w.parts.keep(func(i int) bool { return i >= len(j.Parts) }))
	}
	w.ticket, w.renewed, w.due = w.renewed, 0, now.Add(deferFor)
	s.file(w)
	return w.urgent
}

func (s *shard) finishDelete(d *tombstone, err error) (outdated bool) {
	id := d.address.ID()
	newer := s.tombstones[id]
	switch {
	case err == nil:
		s.counts.Deleted++
		if d.scope != cell.ScopeShard {
			s.landed.raise(id, d.stamp)
		}
	case newer == d:
		d.taken = false
		s.deletes.pushBack(&d.node)
		s.table.state.Writes.Send()
		return false
	default:
		// A later delete took over its stamp, but may since have been widened.
		s.inheritTicket(s.queueDelete(&d.address, d.scope, d.stamp), d.ticket)
	}
	s.removeTombstone(d, nil)
	return err == nil && newer != d
}
