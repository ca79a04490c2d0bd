package storage

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"
)

const (
	// writeOverhead is the heap that a queued write takes beside its value.
	writeOverhead = 320
	// deferFor leaves ten seconds of the promised minute for the write itself.
	deferFor = 50 * time.Second
	// maxQueued keeps a put well inside the life of the tombstones and erasure
	// records that must beat it.
	maxQueued = 24 * time.Hour
	// maxBulkBytes of a warm-up's answers keep the writer's batches full. More
	// would only cost memory.
	maxBulkBytes = maxBatchBytes
)

// A write is everything that waits to be stored for one address.
type write struct {
	Record           // the put, if Stamp is set
	deleted   int64  // the delete, if set; kept under a put in case that is lost
	whole     bool   // the delete covers the resource's variants or pages
	parts     []part // for a table of pages, the answers to merge, in arrival order
	partBytes int64

	table   *Table
	address Address
	checked int64
	link    any
	size    int64
	bulk    bool // a warm-up queued it

	urgent  bool  // it differs from what the store has
	due     int64 // when it is written even if not urgent
	ticket  uint64
	renewed uint64 // the ticket of the first change since the writer took it

	list    *list.List // nil while the writer has it
	element *list.Element
}

type queue struct {
	writes  map[ID]*write
	bytes   int64
	bulk    int64 // the part of bytes that warm-ups queued
	tickets uint64
	waiters []*waiter
	room    chan struct{} // closed when bytes fall, if anyone waits for that
	wake    chan struct{}
	hurry   chan struct{}
	turn    int // the table that starts the next batch

	abandoned error // set if Close gave writes up

	// recent remembers what was just written, so that an unchanged answer can
	// wait. A wrong guess only changes when a write is made.
	recent *[1 << 16]recentWrite
	seed   maphash.Seed
}

type recentWrite struct {
	sum uint64
	at  int64
}

// A waiter is a Flush. It waits for the writes up to its ticket.
type waiter struct {
	ticket    uint64
	remaining int
	lost      int
	cause     error
	done      chan struct{}
}

func (q *queue) init() {
	q.writes = map[ID]*write{}
	q.wake, q.hurry = make(chan struct{}, 1), make(chan struct{}, 1)
	q.recent, q.seed = new([1 << 16]recentWrite), maphash.MakeSeed()
}

func (q *queue) recentFor(id ID) *recentWrite { return &q.recent[int(id[4])<<8|int(id[5])] }

func (q *queue) fingerprint(id ID, value string) uint64 {
	return maphash.String(q.seed, value) ^ maphash.Comparable(q.seed, id)
}

// add puts an empty write in the queue; the caller fills it and calls touch.
func (q *queue) add(t *Table, a *Address, c Change) *write {
	q.tickets++
	w := &write{table: t, address: *a, ticket: q.tickets, bulk: c.Bulk, due: int64(c.Now) + deferFor.Microseconds(), list: &t.deferred}
	q.writes[a.id] = w
	return w
}

func (q *queue) resize(w *write, size int64) {
	q.bytes += size - w.size
	if w.bulk {
		q.bulk += size - w.size
	}
	w.size = size
}

// touch accounts for a change to w and files it where it now belongs.
func (v *Storage) touch(w *write) {
	q := &v.queue
	q.resize(w, writeOverhead+int64(len(w.Value))+w.partBytes)

	if w.list == nil {
		if w.renewed == 0 {
			q.tickets++
			w.renewed = q.tickets
		}
		return
	}
	t := w.table
	to := &t.deferred
	if w.deleted != 0 {
		to = &t.deletes
	} else if w.urgent {
		to = &t.puts
	}
	if w.element == nil || w.list != to {
		w.unlink()
		w.list, w.element = to, to.PushBack(w)
		if to != &t.deferred || to.Len() == 1 || v.crowded() {
			signal(q.wake)
		}
		if v.crowded() {
			signal(q.hurry)
		}
	}
}

func (w *write) unlink() {
	if w.element != nil {
		w.list.Remove(w.element)
	}
	w.list, w.element = nil, nil
}

// crowded reports whether the queue is past the point where writes may idle.
func (v *Storage) crowded() bool {
	return v.queue.bytes > v.QueueBytes/2 || v.queue.bulk > maxBulkBytes
}

// remove takes w out of the queue. A cause means that it was not stored.
func (v *Storage) remove(w *write, cause error) {
	q := &v.queue
	w.unlink()
	delete(q.writes, w.address.id)
	q.resize(w, 0)
	if w.deleted != 0 || !v.memory.holds(w.address.id) {
		v.memory.forget(w.address.resource.stripe(), max(w.Stamp, w.deleted))
	}
	q.settle(w.ticket, 0, cause)
	if q.room != nil && !v.crowded() {
		close(q.room)
		q.room = nil
	}
}

// settle tells each Flush that the write with ticket is done, apart from what
// came with ticket next.
func (q *queue) settle(ticket, next uint64, cause error) {
	q.waiters = slices.DeleteFunc(q.waiters, func(f *waiter) bool {
		if ticket > f.ticket {
			return false
		}
		if cause != nil {
			f.lost, f.cause = f.lost+1, cause
		}
		if next == 0 || next > f.ticket {
			f.remaining--
		}
		if f.remaining == 0 {
			close(f.done)
		}
		return f.remaining == 0
	})
}

// makeRoom drops puts until a delete fits, and reports whether it does.
func (v *Storage) makeRoom() bool {
	fits := func() bool { return v.queue.bytes+writeOverhead <= v.QueueBytes }
	if fits() {
		return true
	}
	for _, t := range v.tables {
		for _, l := range []*list.List{&t.deferred, &t.puts} {
			for l.Len() > 0 {
				v.skipLater(t, SkipQueueFull, errQueueFull)
				v.remove(l.Back().Value.(*write), errQueueFull)
				if fits() {
					return true
				}
			}
		}
	}
	return false
}

// Flush returns when every write accepted so far is in the store.
func (v *Storage) Flush(ctx context.Context) error {
	q := &v.queue
	v.mu.Lock()
	f := &waiter{ticket: q.tickets, remaining: len(q.writes), done: make(chan struct{})}
	if f.remaining == 0 {
		defer v.mu.Unlock()
		return q.abandoned
	}
	q.waiters = append(q.waiters, f)
	for _, t := range v.tables {
		t.retryAt = 0
	}
	v.mu.Unlock()
	signal(v.binder.wake)
	signal(q.wake)
	signal(q.hurry)

	err := v.await(ctx, f.done)

	v.mu.Lock()
	defer v.mu.Unlock()
	q.waiters = slices.DeleteFunc(q.waiters, func(other *waiter) bool { return other == f })
	switch {
	case f.remaining > 0:
		return fmt.Errorf("%d writes had not reached the store: %w", f.remaining, errors.Join(err, v.writeErr, v.binder.err))
	case f.lost > 0:
		return fmt.Errorf("%d writes were dropped: %w", f.lost, f.cause)
	}
	return nil
}

// WaitForRoom returns once the queue is at most half full, and holds little from warm-ups.
func (v *Storage) WaitForRoom(ctx context.Context) error {
	for {
		v.mu.Lock()
		closed, crowded := v.closed, v.crowded()
		if crowded && v.queue.room == nil {
			v.queue.room = make(chan struct{})
		}
		room := v.queue.room
		v.mu.Unlock()
		if closed {
			return ErrClosed
		}
		if !crowded {
			return nil
		}
		signal(v.queue.wake)
		if err := v.await(ctx, room); err != nil {
			return err
		}
	}
}

// abandon empties the queue of a stopped vault and says what was in it.
func (v *Storage) abandon() string {
	v.mu.Lock()
	defer v.unlock()
	var lost []string
	for _, t := range v.tables {
		if puts, deletes := t.puts.Len()+t.deferred.Len(), t.deletes.Len(); puts+deletes > 0 {
			lost = append(lost, fmt.Sprintf("%d answers and %d deletes of %s", puts, deletes, t.Name))
		}
	}
	for _, w := range v.queue.writes {
		v.skipLater(w.table, SkipClosed, ErrClosed)
		v.remove(w, ErrClosed)
		v.queue.abandoned = fmt.Errorf("writes were lost: %w", ErrClosed)
	}
	return strings.Join(lost, ", ")
}
