package local

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// The heap that each thing takes beside its value, with its map slot.
const (
	writeOverhead  = 384
	cachedOverhead = 256
	deleteBytes    = 136
)

const (
	// minDeletes is how many deletes even the smallest queue holds.
	minDeletes = 1 << 14
	// maxBulkBytes of a warm-up's answers keep the writer's batches full. More
	// would only cost memory.
	maxBulkBytes = 4 << 20
)

// Why a write is not stored as it was given.
var (
	ErrClosed    = errors.New("the cache is closed")
	ErrQueueFull = errors.New(
		"the write queue is full, because the store is down or slower than the traffic; see Options.QueueBytes")
	ErrWideDelete = errors.New(
		"the write queue is full of deletes, so some became one that also hides other older answers of this method")
)

// The phases of a [State].
const (
	open     = iota
	draining // deletes are still accepted
	closed
)

// State holds the tables of one cache, and the budgets that they share.
type State struct {
	// Writes and Merges are signalled when there is work for the writer, or for the
	// merger of pages. Hurry tells the writer to cut a pause short.
	Writes, Merges, Hurry Signal

	queue, memory, deletes budget
	bulk                   atomic.Int64 // the part of the queue that warm-ups hold
	flushes                atomic.Int32 // under way
	phase                  atomic.Int32
	lostDelete             atomic.Bool  // one came after the last had been written
	inserts                atomic.Int64 // into the LRU tier, whose clock this is
	tables                 atomic.Pointer[[]*Table]

	// recent remembers what was just written, so that an unchanged answer can
	// wait. A wrong guess only changes when a write is made.
	recent [1 << 16]struct{ sum, at atomic.Int64 }
	seed   maphash.Seed

	mu   sync.Mutex    // guards room, and changes to tables
	room chan struct{} // closed when the queue is no longer crowded, if anyone waits for that
}

// A Signal wakes one goroutine, now or when it next waits.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns an empty state. Deletes have a budget of their own, as large as
// that of answers, so that neither pushes the other out.
func New(queueBytes, memoryBytes int64) *State {
	st := &State{Writes: NewSignal(), Merges: NewSignal(), Hurry: NewSignal(), seed: maphash.MakeSeed()}
	st.queue.limit, st.memory.limit = queueBytes, memoryBytes
	// What the writer has taken cannot give way, and may be all that one table holds.
	st.queue.spare = queueBytes / 8
	st.deletes.limit = max(queueBytes/deleteBytes, minDeletes)
	st.tables.Store(new([]*Table))
	return st
}

// A Table is the local state of one method.
type Table struct {
	state                  *State
	paged                  bool
	lost                   func(cause error, n int)
	queue, memory, deletes share

	refused atomic.Pointer[refusal]

	shards [cell.Shards]shard
	// oldest is when the last entry in each shard's LRU list was used, or zero.
	oldest [cell.Shards]atomic.Int64
	// The shard at which the next search of each kind begins.
	nextPut, nextDelete, nextDrop atomic.Uint32
}

// NewTable adds a table. lost hears, with no mutex held, of the writes that it gives up.
func (st *State) NewTable(paged bool, lost func(cause error, n int)) *Table {
	t := &Table{state: st, paged: paged, lost: lost}
	t.queue.budget, t.memory.budget, t.deletes.budget = &st.queue, &st.memory, &st.deletes
	t.refused.Store(&refusal{})
	for i := range t.shards {
		t.shards[i].table, t.shards[i].index = t, i
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.tables.Store(new(append(slices.Clip(*st.tables.Load()), t)))
	return t
}

// largest returns the table that holds the most of a budget.
func (st *State) largest(of func(*Table) *share) (largest *Table) {
	for _, t := range *st.tables.Load() {
		if largest == nil || of(t).held.Load() > of(largest).held.Load() {
			largest = t
		}
	}
	return largest
}

// eachShard visits the table's shards, each under its mutex.
func (t *Table) eachShard(visit func(*shard)) {
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

// Counts is what a table's queue has done so far.
type Counts struct{ Written, Deleted, Merged, Retried uint64 }

// Counts sums the table's counters.
func (t *Table) Counts() (c Counts) {
	t.eachShard(func(s *shard) {
		c.Written, c.Deleted = c.Written+s.counts.Written, c.Deleted+s.counts.Deleted
		c.Merged, c.Retried = c.Merged+s.counts.Merged, c.Retried+s.counts.Retried
	})
	return c
}

// Usage returns the bytes in the LRU tier, the bytes of the queued answers, and
// the number of queued writes and deletes.
func (st *State) Usage() (memoryBytes, queueBytes int64, queued int) {
	for _, t := range *st.tables.Load() {
		t.eachShard(func(s *shard) { queued += s.queued })
	}
	return st.memory.used.Load(), st.queue.used.Load(), queued
}
