package storage

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/store"
)

const (
	maxFlights = 1 << 16
	// patience is how long a call that has an answer in memory waits for the
	// store to confirm it.
	patience = time.Second
	// slowRead is how long a read must have taken before the store counts as down.
	// A caller's haste is no reason to serve what may have been erased since.
	slowRead = 50 * time.Millisecond
)

var (
	errTooManyReads = errors.New("too many reads are waiting for the store")
	errSlowStore    = errors.New("the store did not answer in time")
	errReadAborted  = errors.New("the read ended without a result")
)

// Found is the result of a read. A miss has a zero Stamp.
type Found struct {
	Record
	Memory bool  // the store was not needed, or did not answer
	AtOnce bool  // there was no wait, so the caller's reading of the clock stands
	Err    error // of a miss for which the store did not answer
}

type bulkKey struct{}

// Bulk marks the reads under ctx as a warm-up's, which add nothing to the LRU tier.
func Bulk(ctx context.Context) context.Context { return context.WithValue(ctx, bulkKey{}, true) }

// A flight is one address being checked against the store, for all who ask.
type flight struct {
	address Address
	began   int64
	before  local // what was known when it began
	queued  bool  // and whether that was still to be written

	done   chan struct{}
	result Record
	err    error

	overtaken bool  // a local write came since, so the result is not kept
	deleted   int64 // and if it was a delete, its stamp
}

// overtake stops later calls from joining a read that predates a local write.
func (v *Storage) overtake(a *Address, deleted int64) {
	if len(v.flights) == 0 {
		return
	}
	if f := v.flights[a.id]; f != nil {
		f.overtaken, f.deleted = true, deleted
		delete(v.flights, a.id)
	}
}

func (v *Storage) trusted(l *local, now int64) bool {
	return l.Stamp != 0 && v.memory.lru != nil && now-l.checked <= v.MemoryTrust.Microseconds()
}

func (t *Table) peek(a *Address, now Time, into *Record) bool {
	v := t.v
	var l local
	v.mu.Lock()
	v.lookup(a, &l)
	ok := v.trusted(&l, int64(now)) && !v.closed
	v.mu.Unlock()
	*into = l.Record
	return ok
}

// Peek finds the answer at a if memory has one that may be served with no
// check against the store. It counts nothing.
func (t *Table) Peek(a *Address, now Time, into *Record) bool {
	return t.peek(a, now, into) && t.WouldServe(into.Stamp, into.At, now)
}

// Read finds the newest answer at a that may be served. With beforeBackend it leaves
// the caller half of its time.
func (t *Table) Read(ctx context.Context, a *Address, now Time, beforeBackend bool, into *Found) {
	switch {
	case !t.peek(a, now, &into.Record):
		*into = t.ReadAll(ctx, []Address{*a}, beforeBackend)[0]
	case t.Servable(into.Stamp, into.At, now):
		into.Memory, into.AtOnce = true, true
	default:
		*into = Found{}
	}
}

// ReadAll is Read for many addresses, with one request to the store.
func (t *Table) ReadAll(ctx context.Context, addresses []Address, beforeBackend bool) []Found {
	v := t.v
	found := make([]Found, len(addresses))
	flights := make([]*flight, len(addresses))
	var fresh []*flight
	var done chan struct{}
	covered := true // memory has something for every address

	var l local
	v.mu.Lock()
	if v.closed {
		v.mu.Unlock()
		return found
	}
	now := v.now()
	for i := range addresses {
		a := &addresses[i]
		if v.lookup(a, &l); v.trusted(&l, now) {
			found[i] = Found{Record: l.Record, Memory: true}
			continue
		}
		covered = covered && v.inGrace(&l, now)
		f := v.flights[a.id]
		switch {
		case f != nil:
		case len(v.flights) >= maxFlights:
			f = &flight{err: errTooManyReads, done: closedChannel}
		default:
			if done == nil {
				done = make(chan struct{})
			}
			f = &flight{address: *a, began: now, before: l, done: done, queued: l.write != nil && l.Stamp != 0 && l.write.Stamp == l.Stamp}
			v.flights[a.id] = f
			fresh = append(fresh, f)
		}
		flights[i] = f
	}
	if fresh != nil {
		// Not the caller's goroutine: its cancellation must not fail the others.
		v.running.Go(func() { t.fly(ctx, fresh, now) })
	}
	v.mu.Unlock()

	stalled := v.stalled.Load()
	if !covered || !stalled {
		v.wait(ctx, flights, covered, beforeBackend)
	}
	if err := t.collect(addresses, flights, found, stalled); err != nil {
		t.ReadFailed(ctx, err)
	}
	return found
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (v *Storage) inGrace(l *local, now int64) bool {
	return l.Stamp != 0 && now-l.checked <= v.MemoryGrace.Microseconds()
}

// ReadLimit is how long a caller may wait for the store.
func (v *Storage) ReadLimit(ctx context.Context, beforeBackend bool) time.Duration {
	limit := v.ReadTimeout
	if beforeBackend {
		limit = min(limit, patience)
		if deadline, ok := ctx.Deadline(); ok {
			limit = min(limit, time.Until(deadline)/2)
		}
	}
	return limit
}

func (v *Storage) wait(ctx context.Context, flights []*flight, covered, beforeBackend bool) {
	var timeout <-chan time.Time
	for _, f := range flights {
		if f == nil {
			continue
		}
		if timeout == nil {
			limit := v.ReadLimit(ctx, covered || beforeBackend)
			if covered && !beforeBackend {
				limit = max(limit, slowRead)
			}
			timer := time.NewTimer(limit)
			defer timer.Stop() //nolint:gocritic // once, not on each turn
			timeout = timer.C
		}
		select {
		case <-f.done:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// collect fills found from the flights, or from memory where they failed.
func (t *Table) collect(addresses []Address, flights []*flight, found []Found, stalled bool) (failure error) {
	v := t.v
	var l local
	v.mu.Lock()
	now := v.now()
	for i, f := range flights {
		if f == nil {
			continue
		}
		v.lookup(&addresses[i], &l)
		err, down := errSlowStore, stalled || now-f.began >= slowRead.Microseconds()
		select {
		case <-f.done:
			err, down = f.err, true
		default:
		}
		switch {
		case err == nil && f.result.Stamp > max(l.deleted, f.deleted):
			found[i] = Found{Record: f.result}
		case err == nil:
		case down && v.inGrace(&l, now):
			found[i] = Found{Record: l.Record, Memory: true}
		default:
			failure, found[i].Err = err, err
		}
	}
	v.mu.Unlock()

	for i, f := range found {
		if f.Stamp != 0 && !t.Servable(f.Stamp, f.At, Time(now)) {
			found[i] = Found{}
		}
	}
	return failure
}

// ReadFailed counts a read that the store failed, unless the caller gave it up.
func (t *Table) ReadFailed(ctx context.Context, err error) {
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Unusable(MissStore, err)
	}
}

// detached returns a context for work that several callers share. It keeps
// ctx's values, for tracing, and ends with the vault.
func (v *Storage) detached(ctx context.Context, timeout time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	stop := context.AfterFunc(v.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// fly checks flights against the store and releases their waiters.
func (t *Table) fly(ctx context.Context, flights []*flight, began int64) {
	v := t.v
	ctx, cancel := v.detached(ctx, v.ReadTimeout)
	defer cancel()
	for _, f := range flights {
		f.err = errReadAborted
	}
	defer t.land(flights, began, ctx.Value(bulkKey{}) != nil)

	err := guard(func() error { return t.check(ctx, flights) })
	v.stalled.Store(err != nil && ctx.Err() != nil)
	for _, f := range flights {
		if f.err != nil && err != nil {
			f.err = err
		}
	}
}

// check finds the newest answer for each flight, and clears its error if it does.
func (t *Table) check(ctx context.Context, flights []*flight) error {
	if err := t.v.freshOrders(ctx); err != nil {
		return err
	}
	unsure, err := t.compare(ctx, flights)
	if err != nil || len(unsure) == 0 {
		return err
	}
	// The store has nothing, and our answer is not written yet. Only the store
	// knows whether another instance deleted it, so write it and look again.
	if err := t.settled(ctx); err != nil {
		return err
	}
	state := t.state.Load()
	var puts []store.Mutation
	for _, f := range unsure {
		f.queued = false
		j := job{write: write{Record: f.before.Record, table: t, address: f.address}, state: state}
		puts = t.v.prepare(&j, t.v.now(), puts)
	}
	if err := t.direct(ctx, puts); err != nil {
		return err
	}
	_, err = t.compare(ctx, unsure)
	return err
}

func (t *Table) compare(ctx context.Context, flights []*flight) (unsure []*flight, err error) {
	keys := make([]store.Key, len(flights))
	for i, f := range flights {
		keys[i] = f.address.key()
	}
	entries, err := t.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, f := range flights {
		switch e := entries[i]; {
		case e.Cell == nil && f.queued:
			unsure = append(unsure, f)
			continue
		case e.Cell == nil, e.Stamp <= f.before.deleted && f.before.Stamp == 0:
		case e.Stamp <= f.before.Stamp:
			// A delete newer than ours would have hidden this cell too.
			f.result = f.before.Record
		default:
			r, ok, err := t.decode(ctx, keys[i], e)
			if err != nil {
				return nil, err
			}
			if ok && InFuture(int64(r.At), t.v.now()) {
				// Kept in memory, it would turn away every newer answer.
				t.Unusable(MissFuture, errFuture)
			} else if ok {
				f.result = r
			}
		}
		f.err = nil
	}
	return unsure, nil
}

func (t *Table) get(ctx context.Context, keys []store.Key) (entries []store.Entry, err error) {
	err = t.v.traced(ctx, Operation{Name: "get", Table: t, Count: len(keys)}, func(ctx context.Context) error {
		entries, err = t.v.Store.Get(ctx, t.Schema.Table, keys)
		if errors.Is(err, store.ErrNoTable) {
			entries, err = make([]store.Entry, len(keys)), nil
		}
		return err
	})
	return entries, err
}

// land brings memory up to date with what the flights learnt.
func (t *Table) land(flights []*flight, began int64, bulk bool) {
	v := t.v
	var l local
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, f := range flights {
		if f.overtaken {
			continue
		}
		a := &f.address
		delete(v.flights, a.id)
		if f.err != nil {
			continue
		}
		v.lookup(a, &l)
		if w := l.write; w != nil {
			// What the store has beaten must not be served if the store goes down.
			if w.checked = 0; w.Stamp == f.result.Stamp {
				w.checked = began
			}
		}
		if f.result.Stamp > l.deleted && (!bulk || l.cached != nil) {
			v.memory.set(a, l.cached, f.result, began)
		} else {
			v.memory.remove(a.id)
		}
		if !v.memory.holds(a.id) {
			v.memory.forget(a.resource.stripe(), began)
		}
	}
	close(flights[0].done)
}

// ReadLimit is [Storage.ReadLimit].
func (t *Table) ReadLimit(ctx context.Context, beforeBackend bool) time.Duration {
	return t.v.ReadLimit(ctx, beforeBackend)
}
