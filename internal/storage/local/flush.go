package local

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Flush waits for the writes and deletes that were queued when it began.
type Flush struct {
	state     *State
	remaining atomic.Int64
	done      chan struct{}

	mu    sync.Mutex // guards the rest
	lost  int
	cause error
}

// A waiter is a Flush in one shard, where it waits for the tickets up to its own.
type waiter struct {
	ticket uint64
	flush  *Flush
}

// BeginFlush makes every queued write due. The caller must call [Flush.End].
func (st *State) BeginFlush() *Flush {
	f := &Flush{state: st, done: make(chan struct{})}
	st.flushes.Add(1)
	f.remaining.Store(1) // so that it cannot end before every shard is counted
	for _, t := range *st.tables.Load() {
		t.eachShard(func(s *shard) {
			if s.queued > 0 {
				f.remaining.Add(int64(s.queued))
				s.waiters = append(s.waiters, waiter{s.tickets, f})
			}
		})
	}
	f.finishOne()
	st.Writes.Send()
	st.Merges.Send()
	st.Hurry.Send()
	return f
}

func (f *Flush) finishOne() {
	if f.remaining.Add(-1) == 0 {
		close(f.done)
	}
}

// Done is closed when all that f waits for has left the queue.
func (f *Flush) Done() <-chan struct{} { return f.done }

// End returns how many writes are still queued, and how many were lost, and why.
func (f *Flush) End() (queued, lost int, cause error) {
	for _, t := range *f.state.tables.Load() {
		t.eachShard(func(s *shard) {
			s.waiters = slices.DeleteFunc(s.waiters, func(w waiter) bool { return w.flush == f })
		})
	}
	f.state.flushes.Add(-1)
	return int(f.remaining.Load()), f.lost, f.cause
}

// tellWaiters says that the write with ticket is done, apart from what came with
// ticket next, if that is not zero. A cause means that it was lost.
func (s *shard) tellWaiters(ticket, next uint64, cause error) {
	for _, w := range s.waiters {
		if ticket > w.ticket {
			continue
		}
		if cause != nil {
			w.flush.mu.Lock()
			w.flush.lost, w.flush.cause = w.flush.lost+1, cause
			w.flush.mu.Unlock()
		}
		if next == 0 || next > w.ticket {
			w.flush.finishOne()
		}
	}
}

// inheritTicket makes whoever waits for ticket, which is still queued, wait for d too.
func (s *shard) inheritTicket(d *tombstone, ticket uint64) {
	for _, w := range s.waiters {
		if ticket <= w.ticket && w.ticket < d.ticket {
			w.flush.remaining.Add(1)
		}
	}
	d.ticket = min(d.ticket, ticket)
}

// crowded reports whether the answers in the queue are past the point where they may idle.
func (st *State) crowded() bool {
	return st.queue.used.Load() > st.queue.limit/2 || st.bulk.Load() > maxBulkBytes
}

// Pressed reports whether the writer should neither defer nor pause.
func (st *State) Pressed() bool {
	return st.flushes.Load() > 0 || st.crowded() || st.deletes.used.Load() > st.deletes.limit/8
}

// Room returns nil if the queue is at most half full and holds little from
// warm-ups, and otherwise a channel that is closed when it may be.
func (st *State) Room() <-chan struct{} {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.crowded() {
		return nil
	}
	if st.room == nil {
		st.room = make(chan struct{})
	}
	st.Writes.Send()
	return st.room
}

// AnnounceRoom wakes those who wait for [State.Room], if there is some. The writer calls it.
func (st *State) AnnounceRoom() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.room != nil && !st.crowded() {
		close(st.room)
		st.room = nil
	}
}

// Drain refuses answers from now on.
func (st *State) Drain() { st.phase.Store(draining) }

// Close refuses deletes too.
func (st *State) Close() { st.phase.Store(closed) }

// Closed reports whether Drain or Close has been called.
func (st *State) Closed() bool { return st.phase.Load() != open }

// LostDelete reports whether a delete has come since Close.
func (st *State) LostDelete() bool { return st.lostDelete.Load() }

// Abandon empties the queue, which is closed and has no writer, and says what was in it.
func (t *Table) Abandon() (answers, deletes int) {
	t.eachShard(func(s *shard) {
		for _, e := range s.entries {
			if e.write != nil {
				answers++
				s.removeWrite(e.write, ErrClosed)
				s.release(e)
			}
		}
		for d := s.deletes.first(); d != nil; d = s.deletes.first() {
			deletes++
			s.removeTombstone(d, ErrClosed)
		}
	})
	if answers+deletes > 0 {
		t.lost(ErrClosed, answers+deletes)
	}
	return answers, deletes
}
