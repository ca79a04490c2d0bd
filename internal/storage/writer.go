package storage

import (
	"container/list"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastgood/lastgood/store"
)

const (
	maxBatch      = 1024
	maxBatchBytes = 4 << 20
	maxParts      = 128
	maxLinks      = 128 // what the OpenTelemetry SDK keeps on a span
	writeTimeout  = 30 * time.Second
	// linger after a small batch lets the next one fill.
	linger = 10 * time.Millisecond
	// maxRest bounds the pause that lets keys which change on every call merge.
	maxRest = 100 * time.Millisecond
	// concurrency bounds the merges and probes that run at once.
	concurrency = 16
)

// A job is a copy of a write, which the writer works on outside the mutex.
type job struct {
	write
	origin     *write
	state      *tableState
	taken      int // how many of the origin's parts it has
	takenBytes int64
	sum        uint64
	err        error  // the store failed; try again
	reason     string // the put was given up, with cause
	cause      error
}

func (v *Storage) writeLoop() {
	var jobs []job
	for {
		var probes []func(context.Context)
		var idle time.Duration
		var more bool
		jobs, probes, idle, more = v.take(jobs[:0])
		if len(jobs)+len(probes) == 0 {
			if !v.pause(idle, v.queue.wake) {
				return
			}
			continue
		}
		v.runProbes(probes)
		began := time.Now()
		v.store(jobs)
		rest := linger
		if v.finish(jobs) {
			// Writing again at once would keep the store busy to no end.
			rest, more = min(max(linger, 9*time.Since(began)), maxRest), false
		}
		clear(jobs)
		if v.ctx.Err() != nil || !more && !v.pause(rest, v.queue.hurry) {
			return
		}
	}
}

// take returns the next batch. With none, idle is how long until there may be
// one, or zero for "until woken". more says not to linger after it.
func (v *Storage) take(jobs []job) (_ []job, probes []func(context.Context), idle time.Duration, more bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	q, now := &v.queue, v.now()
	probes, v.probes = v.probes, nil
	hurry := len(q.waiters) > 0 || v.crowded()
	wakeAt := func(at int64) {
		if d := micros(at - now); idle == 0 || d < idle {
			idle = d
		}
	}

	var bytes int64
	q.turn++
	for i := range v.tables {
		t := v.tables[(q.turn+i)%len(v.tables)]
		state := t.state.Load()
		if t.deletes.Len()+t.puts.Len()+t.deferred.Len() == 0 {
			continue
		}
		if state.pending() {
			v.binder.want()
			continue
		}
		if t.retryAt > now {
			wakeAt(t.retryAt)
			continue
		}
		// A deferred write joins the line, or a stream of changes would starve it.
		for t.deferred.Len() > 0 {
			w := t.deferred.Front().Value.(*write)
			if w.due > now && !hurry {
				wakeAt(w.due)
				break
			}
			w.unlink()
			w.urgent, w.list, w.element = true, &t.puts, t.puts.PushBack(w)
		}
		for _, l := range []*list.List{&t.deletes, &t.puts} {
			for l.Len() > 0 {
				w := l.Front().Value.(*write)
				if len(jobs) == maxBatch || bytes >= maxBatchBytes {
					return jobs, probes, 0, true
				}
				j := w.start(state)
				more = more || w.urgent
				j.dropUpTo(v.dropped(&w.address))
				jobs = append(jobs, j)
				bytes += w.size
			}
		}
	}
	return jobs, probes, idle, more || hurry
}

// start hands w to the writer. Of many parts it takes only the first, so that
// each batch ends in time and makes progress.
func (w *write) start(state *tableState) job {
	w.unlink()
	w.urgent = false
	j := job{write: *w, origin: w, state: state}
	for j.taken < min(len(w.parts), maxParts) && j.takenBytes < maxBatchBytes {
		j.takenBytes += w.parts[j.taken].size()
		j.taken++
	}
	if j.parts = w.parts[:j.taken]; j.taken < len(w.parts) {
		w.urgent, w.renewed = true, w.parts[j.taken].ticket
	}
	return j
}

// dropUpTo leaves out the answers that a delete with stamp would beat.
func (j *job) dropUpTo(stamp int64) (dropped bool) {
	if j.Stamp != 0 && j.Stamp <= stamp {
		j.Record, dropped = Record{}, true
	}
	old := func(p part) bool { return p.Stamp <= stamp }
	if slices.ContainsFunc(j.parts, old) {
		j.parts, dropped = slices.DeleteFunc(slices.Clone(j.parts), old), true
	}
	return dropped
}

// prepare returns the mutations of j, and notes in it what cannot be written.
func (v *Storage) prepare(j *job, now int64, mutations []store.Mutation) []store.Mutation {
	t := j.table
	switch {
	case j.state.refusal != nil && j.dropUpTo(1<<63-1):
		j.reason, j.cause = SkipSchema, j.state.refusal
	case j.dropUpTo(j.state.floor):
		j.reason, j.cause = SkipErased, errErased
	case now-j.due > maxQueued.Microseconds() && j.dropUpTo(now-maxQueued.Microseconds()):
		j.reason, j.cause = SkipQueuedTooLong, errStale
	}
	if j.Stamp != 0 {
		if put, err := t.encode(j.state.binding, j.address.key(), j.Record, now); err != nil {
			j.reason, j.cause = SkipRefused, err
		} else {
			mutations = append(mutations, put)
			j.sum = v.queue.fingerprint(j.address.id, j.Value)
		}
	}
	if j.deleted != 0 {
		mutations = append(mutations, t.deletion(&j.address, j.deleted, j.whole)...)
	}
	return mutations
}

// store writes a batch and leaves each job's fate in it.
func (v *Storage) store(jobs []job) {
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(v.ctx, writeTimeout)
	defer cancel()
	var merges errgroup.Group
	merges.SetLimit(concurrency)
	defer merges.Wait() //nolint:errcheck // each error is in its job

	now := v.now()
	op := Operation{Name: "write", Table: jobs[0].table}
	mutations := make([]store.Mutation, 0, len(jobs))
	owners := make([]*job, 0, len(jobs))
	for i := range jobs {
		j := &jobs[i]
		mutations = v.prepare(j, now, mutations)
		for len(owners) < len(mutations) {
			owners = append(owners, j)
		}
		if len(j.parts) > 0 {
			merges.Go(func() error {
				whole := j.address.whole()
				ctx := context.WithValue(ctx, linkKey{}, j.link)
				j.fail(guard(func() error { return j.table.Merge(ctx, &whole, recordsOf(j.parts)) }), true)
				return nil
			})
		} else if j.link != nil && len(op.Links) < maxLinks {
			op.Links = append(op.Links, j.link)
		}
		if j.table != op.Table {
			op.Table = nil
		}
	}
	if op.Count = len(mutations); op.Count == 0 {
		return
	}
	var errs []error
	err := v.traced(ctx, op, func(ctx context.Context) error {
		if err := v.overrule(ctx, mutations); err != nil {
			return err
		}
		errs = v.Store.Write(ctx, mutations)
		return firstError(errs)
	})
	if err == nil {
		return
	}
	for i, j := range owners {
		if len(errs) == len(owners) {
			err = errs[i]
		}
		j.fail(err, mutations[i].Op == store.Put && !j.whole)
	}
}

// linkKey carries a merge's link to the write that ends it.
type linkKey struct{}

// fail sorts an error from the store. A delete is never given up.
func (j *job) fail(err error, put bool) {
	switch {
	case err == nil:
	case put && (errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrInvalid)):
		j.reason, j.cause = SkipRefused, err
	case errors.Is(err, store.ErrNoTable) && j.state.refusal != nil:
	default:
		j.err = err
	}
}

// finish takes what was stored out of the queue and puts the rest back.
// It reports whether most of the batch was outdated by the time that it landed,
// while nothing else is pressing.
func (v *Storage) finish(jobs []job) (churning bool) {
	if len(jobs) == 0 {
		return false
	}
	v.mu.Lock()
	now, before := v.now(), v.writeErr
	v.writeErr = nil
	outdated := 0
	for i := range jobs {
		j := &jobs[i]
		if j.err != nil {
			v.retry(j, now)
			continue
		}
		if j.origin.urgent && j.origin.Stamp != 0 {
			outdated++
		}
		v.complete(j, now)
	}
	churning = 2*outdated > len(jobs) && len(v.queue.waiters) == 0 && !v.crowded()
	after := v.writeErr
	v.unlock()

	switch {
	case v.ctx.Err() != nil:
	case before == nil && after != nil:
		v.Logger.Warn("lastgood: the store is refusing writes; they stay queued and are retried", "cause", after)
	case before != nil && after == nil:
		v.Logger.Info("lastgood: the store is taking writes again")
	}
	return churning
}

func (v *Storage) retry(j *job, now int64) {
	t, w := j.table, j.origin
	v.writeErr = j.err
	t.retried++
	if t.retryAt <= now {
		t.retryWait = backoff(t.retryWait)
		t.retryAt = now + t.retryWait.Microseconds()
	}
	if errors.Is(j.err, store.ErrNoTable) {
		// Someone dropped it, so migrate again.
		t.state.CompareAndSwap(j.state, &tableState{})
	}
	w.urgent, w.renewed, w.list = true, 0, &t.puts
	v.touch(w)
}

func (v *Storage) complete(j *job, now int64) {
	t, w, q := j.table, j.origin, &v.queue
	if t.retryAt <= now {
		t.retryWait = 0
	}
	if j.cause != nil {
		v.skipLater(t, j.reason, j.cause)
	} else {
		t.written++
		if j.Stamp != 0 && w.deleted == j.deleted {
			*q.recentFor(w.address.id) = recentWrite{j.sum, now}
		}
	}
	if j.whole {
		v.memory.addDrop(w.address.resource, j.deleted, now)
	}
	if w.renewed == 0 {
		v.remove(w, j.cause)
		return
	}

	q.settle(w.ticket, w.renewed, j.cause)
	if w.deleted == j.deleted {
		v.memory.forget(w.address.resource.stripe(), w.deleted)
		w.deleted = 0
	}
	clear(w.parts[:j.taken])
	w.parts, w.partBytes = w.parts[j.taken:], w.partBytes-j.takenBytes
	w.ticket, w.renewed, w.due, w.list = w.renewed, 0, now+deferFor.Microseconds(), &t.deferred
	v.touch(w)
}
