package local

import (
	"hash/maphash"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

const (
	// renewWithin is how far the stored time of an unchanged answer may lag.
	renewWithin = time.Minute
	// deferFor leaves ten seconds of that for the write itself.
	deferFor = 50 * time.Second
)

// A comparison is what Put works out about a value before it takes the mutex.
type comparison struct {
	entry   *entry
	version uint32 // of the entry's value, which it was compared with
	same    bool
	sum     int64 // its fingerprint; only if no write was queued

	queue, memory credit
}

// Put accepts an answer. It copies value and never waits for the store.
func (t *Table) Put(a *cell.Address, value []byte, c *cell.Change) {
	var seen comparison
	var old string
	var queued, cached int64
	s := t.lock(a)
	if e := s.entries[a.ID()]; e != nil {
		seen.entry, seen.version, old, cached = e, e.version, e.record.Value, e.cached
		if e.write != nil {
			queued = e.write.size
		}
	}
	s.mu.Unlock()

	size := int64(len(value))
	r := cell.Record{Value: old, Stamp: c.Stamp, At: c.At}
	seen.same = old == string(value)
	if !seen.same {
		r.Value = string(value)
	}
	if queued == 0 {
		seen.sum = t.state.fingerprint(a.ID(), r.Value)
	}
	seen.queue, seen.memory.share = t.queueCredit(writeOverhead+size-queued, c.Bulk), &t.memory
	if t.memory.limit > 0 && (!c.Bulk || cached > 0) {
		seen.memory = t.memoryCredit(cachedOverhead + size - cached)
	}

	s.mu.Lock()
	e := seen.entry
	// Dropping an entry changes its version, so one that is unchanged is still in the map.
	if e == nil || e.version != seen.version {
		e, seen.same = s.entry(a), false
	}
	lost := s.put(e, &r, c, &seen)
	s.release(e)
	s.mu.Unlock()

	seen.queue.refund()
	seen.memory.refund()
	if lost != nil {
		t.lost(lost, 1)
	}
}

func (s *shard) put(e *entry, r *cell.Record, c *cell.Change, seen *comparison) (lost error) {
	if refused, cause := s.refuses(c); refused {
		return cause
	}
	if c.Stamp <= max(e.record.Stamp, s.hiddenUpTo(e)) {
		s.counts.Merged++
		return nil
	}
	w, deleted := e.write, s.mayBeDeletedUpTo(e)
	changed := !seen.same || e.record.Stamp <= s.hiddenUpTo(e) || r.At.Sub(e.record.At) > renewWithin
	if w != nil && w.stamp != e.record.Stamp {
		changed = true // the store has shown something else since
	}

	// A slow call may end after a newer answer or a delete has left memory. Its
	// answer is written, but not served until the store confirms it.
	e.checked = min(c.Stamp.Time(), c.Now)
	if c.Stamp <= max(s.evicted.of(e.address.ID()), deleted) {
		e.checked = 0
	}
	e.record, e.read = *r, nil
	if !seen.same {
		e.version++
	}
	if s.table.memory.limit > 0 && (!c.Bulk || e.cached > 0) {
		s.cache(e, &seen.memory)
	}

	size := writeOverhead + int64(len(r.Value))
	if !s.resize(e, size, c, &seen.queue) {
		if w != nil && !w.taken {
			s.removeWrite(w, ErrQueueFull)
		}
		return ErrQueueFull
	}
	if w == nil {
		w, changed = e.write, !s.table.state.justWrote(e.address.ID(), seen.sum, r.At, deleted)
	}
	w.stamp, w.link, w.urgent = c.Stamp, c.Link, w.urgent || changed
	s.file(w)
	return nil
}

// Append accepts an answer for a table of pages. One that outdates its range is
// never dropped to make room, and the error says why it was not accepted.
func (t *Table) Append(a *cell.Address, r cell.Record, c *cell.Change, outdates bool) error {
	growth := partSize(&r)
	room := t.queueCredit(writeOverhead+growth, c.Bulk)
	defer room.refund()
	s := t.lock(a)
	defer s.mu.Unlock()
	if refused, cause := s.refuses(c); refused {
		return cause
	}
	e := s.entry(a)
	defer s.release(e)
	size := writeOverhead + growth
	if e.write != nil {
		size = e.write.size + growth
	}
	if !s.resize(e, size, c, &room) {
		return ErrQueueFull
	}
	w := e.write
	s.tickets++
	if w.parts == nil {
		w.parts = &parts{}
	}
	w.parts.records, w.parts.tickets = append(w.parts.records, r), append(w.parts.tickets, s.tickets)
	if outdates {
		w.parts.outdates = max(w.parts.outdates, c.Stamp)
	}
	w.urgent, w.link = true, c.Link
	s.file(w)
	return nil
}

func partSize(r *cell.Record) int64 { return writeOverhead + int64(len(r.Value)) }

// A refusal turns away the answers of the calls that began up to a stamp.
type refusal struct {
	upTo  cell.Stamp
	cause error // nil if they are no loss
}

func (s *shard) refuses(c *cell.Change) (bool, error) {
	if s.table.state.phase.Load() != open {
		return true, ErrClosed
	}
	r := s.table.refused.Load()
	return c.Stamp <= r.upTo, r.cause
}

// Refused reports whether the answer of a call with stamp must not be stored.
func (t *Table) Refused(stamp cell.Stamp) bool { return stamp <= t.refused.Load().upTo }

// RefuseUpTo drops the answers that this process has accepted from calls up to
// stamp, or still will, and leaves the store as it is. They are reported as lost
// if there is a cause.
func (t *Table) RefuseUpTo(stamp cell.Stamp, cause error) {
	for {
		old := t.refused.Load()
		if stamp <= old.upTo || t.refused.CompareAndSwap(old, &refusal{stamp, cause}) {
			break
		}
	}
	dropped := 0
	t.eachShard(func(s *shard) {
		for _, e := range s.entries {
			e.read = nil
			if s.discardUpTo(e, stamp, cause) {
				dropped++
			}
			s.release(e)
		}
	})
	if cause != nil && dropped > 0 {
		t.lost(cause, dropped)
	}
}

func (st *State) fingerprint(id cell.ID, value string) int64 {
	return int64(maphash.String(st.seed, value) ^ maphash.Comparable(st.seed, id))
}

func recentSlot(id cell.ID) int { return int(id[6])<<8 | int(id[7]) }

// justWrote reports whether the store probably has this answer, of about this time.
func (st *State) justWrote(id cell.ID, sum int64, at cell.Time, deleted cell.Stamp) bool {
	recent := &st.recent[recentSlot(id)]
	written := cell.Time(recent.at.Load())
	return recent.sum.Load() == sum && at.Sub(written) <= renewWithin && written > deleted.Time()
}

func (st *State) noteWritten(id cell.ID, r *cell.Record) {
	recent := &st.recent[recentSlot(id)]
	recent.sum.Store(st.fingerprint(id, r.Value))
	recent.at.Store(int64(min(r.At, r.Stamp.Time())))
}
