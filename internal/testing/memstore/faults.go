package memstore

import (
	"context"
	"slices"
	"time"

	"github.com/lastgood/lastgood/store/storeutil"
)

// Op names one method of the store, for faults and counts.
type Op int

// The operations of a [Store]. Apply is that of its lock.
const (
	Write Op = iota
	Get
	Scan
	Schema
	Lock
	Apply
	numOps
)

type fault struct {
	err   error
	hang  bool
	delay time.Duration
}

// Fail makes the operations return err and have no effect. Like the other
// faults, it covers every operation if none is named, and replaces their earlier fault.
func (s *Store) Fail(err error, ops ...Op) { s.set(fault{err: err}, ops) }

// Hang makes the operations wait until their context ends, their handle is
// closed or the fault is replaced.
func (s *Store) Hang(ops ...Op) { s.set(fault{hang: true}, ops) }

// Slow makes the operations wait for delay before they take effect.
func (s *Store) Slow(delay time.Duration, ops ...Op) { s.set(fault{delay: delay}, ops) }

// Heal ends the fault of the operations. Those that hang go on.
func (s *Store) Heal(ops ...Op) { s.set(fault{}, ops) }

// Calls returns how often op has been called, whatever came of it.
func (s *Store) Calls(op Op) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[op]
}

// Mutations returns how many mutations of table have been applied through any
// handle, those that lost to a newer stamp included.
func (s *Store) Mutations(table string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[table]; t != nil {
		return t.mutations
	}
	return 0
}

func (s *Store) set(f fault, ops []Op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for op := range numOps {
		if len(ops) == 0 || slices.Contains(ops, op) {
			s.faults[op] = f
		}
	}
	s.wake()
}

// begin counts op and sits out its fault. If it returns nil, the caller holds the mutex.
func (s *Store) begin(ctx context.Context, op Op) error {
	s.mu.Lock()
	for h := s; h != nil; h = h.parent {
		h.calls[op]++
	}
	err := s.await(ctx, func() bool { return !s.fault(op).hang })
	if delay := s.fault(op).delay; err == nil && delay > 0 {
		elapsed := false
		defer time.AfterFunc(delay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			elapsed = true
			s.wake()
		}).Stop()
		err = s.await(ctx, func() bool { return elapsed })
	}
	if err == nil {
		err = s.fault(op).err
	}
	if err != nil {
		s.mu.Unlock()
	}
	return err
}

func (s *Store) fault(op Op) fault {
	for h := s; h != nil; h = h.parent {
		if f := h.faults[op]; f.err != nil || f.hang || f.delay > 0 {
			return f
		}
	}
	return fault{}
}

// await is a condition variable's Wait that also heeds ctx and Close. The caller holds the mutex.
func (s *Store) await(ctx context.Context, ready func() bool) error {
	for {
		switch {
		case s.closed:
			return storeutil.ErrClosed
		case ctx.Err() != nil:
			return ctx.Err()
		case ready():
			return nil
		}
		// A channel for each wait belongs to the waiter's own synctest bubble.
		woken := make(chan struct{})
		s.waiters[woken] = true
		s.mu.Unlock()
		select {
		case <-woken:
		case <-ctx.Done():
		}
		s.mu.Lock()
		delete(s.waiters, woken)
	}
}

func (d *data) wake() {
	for woken := range d.waiters {
		close(woken)
	}
	clear(d.waiters)
}
