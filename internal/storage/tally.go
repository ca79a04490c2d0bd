package storage

import (
	"errors"
	"sync"
	"sync/atomic"
)

// Why an answer was not saved, or a delete was lost.
const (
	SkipQueueFull     = "queue_full"
	SkipDeleteLost    = "delete_lost"
	SkipRefused       = "refused"
	SkipSchema        = "schema"
	SkipQueuedTooLong = "queued_too_long"
	SkipErased        = "erased"
	SkipClosed        = "closed"
)

// Why a stored answer was not served.
const (
	MissStore   = "store_error"
	MissCorrupt = "corrupt"
	MissLayout  = "layout"
	MissSealed  = "sealed"
	MissTooOld  = "too_old"
	MissFuture  = "future"
	MissPurged  = "purged"

	MissUnknownOrder = "unknown_order"
)

// ErrClosed is the error of an operation on a closed cache.
var ErrClosed = errors.New("the cache is closed")

var (
	errQueueFull  = errors.New("the write queue is full, because the store is down or slower than the traffic; see Options.QueueBytes")
	errDeleteLost = errors.New("the write queue is full of deletes; this instance stops serving the entry, but others may serve it")
	errStale      = errors.New("the store did not take it within a day")
	errErased     = errors.New("it may belong to a user who was erased while it was queued")
	errTooOld     = errors.New("it is older than the method's MaxAge")
	errFuture     = errors.New("it is dated in the future, so its age is unknown; check the instances' clocks")
	errPurged     = errors.New("it is from a period that was purged")
)

// A tally counts by reason.
type tally struct{ counts sync.Map }

// add reports whether this is the reason's first count.
func (t *tally) add(reason string) (first bool) {
	n, ok := t.counts.Load(reason)
	if !ok {
		n, _ = t.counts.LoadOrStore(reason, new(atomic.Uint64))
	}
	return n.(*atomic.Uint64).Add(1) == 1
}

func (t *tally) snapshot() map[string]uint64 {
	counts := map[string]uint64{}
	for reason, n := range t.counts.Range {
		counts[reason.(string)] = n.(*atomic.Uint64).Load()
	}
	return counts
}

// Skip counts something that was not saved, and logs each reason once.
func (t *Table) Skip(reason string, cause error) {
	if t.skipped.add(reason) {
		t.v.Logger.Warn("lastgood: not saved; further cases are only counted", "method", t.Name, "reason", reason, "cause", cause)
	}
}

// Unusable counts a stored answer that was not served, and logs each reason once.
func (t *Table) Unusable(reason string, cause error) {
	if t.unusable.add(reason) {
		t.v.Logger.Warn("lastgood: stored answer not served; further cases are only counted", "method", t.Name, "reason", reason, "cause", cause)
	}
}

// Counts is what a table has done so far.
type Counts struct {
	Written, Deleted, Merged, Retried uint64
	Skipped, Unusable                 map[string]uint64
}

// Counts returns the table's counters.
func (t *Table) Counts() Counts {
	c := Counts{Skipped: t.skipped.snapshot(), Unusable: t.unusable.snapshot()}
	t.v.mu.Lock()
	defer t.v.mu.Unlock()
	c.Written, c.Merged, c.Retried = t.written, t.merged, t.retried
	return c
}

// A skip is a count made under the mutex, to be reported after it.
type skip struct {
	table  *Table
	reason string
	cause  error
}

func (v *Storage) skipLater(t *Table, reason string, cause error) {
	v.skips = append(v.skips, skip{t, reason, cause})
}

// unlock releases the mutex and reports what was skipped under it.
func (v *Storage) unlock() {
	skips := v.skips
	if skips != nil {
		v.skips = nil
	}
	v.mu.Unlock()
	for _, s := range skips {
		s.table.Skip(s.reason, s.cause)
	}
}
