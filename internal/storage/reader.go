package storage

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/local"
)

const (
	// maxReaders of one table use the store at once. Reads that wait for one go as a batch.
	maxReaders   = 16
	maxReadBatch = 200
	// maxIdleReaders stay, since a new goroutine has to grow its stack for the store.
	maxIdleReaders = 2
	// A reader that has waited this long gives its place to a new one, so that
	// requests which the store has lost do not hold up those that it would answer.
	stuckAfter = 500 * time.Millisecond
)

var errReadAborted = errors.New("the read ended without a result")

// A reader runs one table's reads of the store on a few goroutines.
//
// When a backend fails, all its traffic turns into reads at once. If that is more
// than the store can take, serving them in order would serve each just after its
// caller had left. So the newest goes first, and a caller takes its request along.
type reader struct {
	table *Table
	wake  chan struct{} // one signal for each idle goroutine that is wanted

	mu         sync.Mutex // guards the rest, and each request's taken and element
	waiting    list.List  // of *request, newest last
	busy, idle int
	batch      batchSize
}

// batchSize keeps the reads in flight to what the store can answer in time. A store
// that works key by key answers full batches from every reader only after their
// callers have left.
type batchSize struct {
	cut      int           // taken off maxReadBatch
	quickest time.Duration // of late; no smaller batch would beat it
}

func (b *batchSize) limit() int { return maxReadBatch - b.cut }

// adjust takes in a finished batch. tight means that it took most of a caller's time.
func (b *batchSize) adjust(size int, took time.Duration, tight bool) {
	if b.quickest == 0 || took < b.quickest {
		b.quickest = took
	}
	b.quickest += b.quickest / 1024
	if tight && took > 2*b.quickest {
		b.cut = max(b.cut, maxReadBatch-max(1, size/2))
	} else if size >= b.limit() {
		b.cut = max(0, b.cut-1)
	}
}

// A request is the addresses that one call needs, or else a task with one slot for its error.
type request struct {
	ctx   context.Context
	slots []slot
	one   [1]slot // most requests need no more
	task  func(context.Context) error

	taken   int // how many slots readers have begun
	element *list.Element

	remaining atomic.Int32
	done      chan struct{}
}

// A slot is one address of a request. Its caller may read the result once done is set.
type slot struct {
	request *request
	index   int // among the caller's addresses
	address Address

	record     Record
	err        error
	wideDelete bool
	done       atomic.Bool
}

// Deliver implements [local.Waiter].
func (s *slot) Deliver(r *local.Read) {
	if r.Err == nil {
		s.record = r.Result
	}
	s.wideDelete = r.WideDelete
	s.finish(r.Err)
}

func (s *slot) finish(err error) {
	s.err = err
	s.done.Store(true)
	if s.request.remaining.Add(-1) == 0 {
		close(s.request.done)
	}
}

// do waits up to limit for every slot of req, and returns why it gave up if it did.
// A patient caller waits for as long as each such period brings some of them.
func (r *reader) do(req *request, limit time.Duration, patient bool) error {
	if err := req.ctx.Err(); err != nil {
		return err
	}
	if limit <= 0 {
		return errSlowStore
	}
	remaining := int32(len(req.slots))
	req.remaining.Store(remaining)
	req.done = make(chan struct{})
	if !r.submit(req) {
		return ErrClosed
	}
	var timeout <-chan time.Time
	if deadline, ok := req.ctx.Deadline(); !ok || time.Until(deadline) > limit {
		ticker := time.NewTicker(limit)
		defer ticker.Stop()
		timeout = ticker.C
	}
	for {
		select {
		case <-req.done:
			return nil
		case <-req.ctx.Done():
		case <-timeout:
			left := req.remaining.Load()
			if patient && left < remaining && !r.table.stalled() {
				remaining = left
				continue
			}
		}
		r.withdraw(req)
		if err := req.ctx.Err(); errors.Is(err, context.Canceled) {
			return err
		}
		return errSlowStore
	}
}

// submit reports whether a reader will see req.
func (r *reader) submit(req *request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	req.element = r.waiting.PushBack(req)
	if r.addReaderLocked() {
		return true
	}
	r.waiting.Remove(req.element)
	return false
}

// addReaderLocked puts one more goroutine to work if the limit allows. It fails after Close.
func (r *reader) addReaderLocked() bool {
	if r.busy >= maxReaders {
		return true
	}
	if r.idle > 0 && r.table.storage.life.Err() == nil {
		r.idle--
		r.wake <- struct{}{}
	} else if !r.table.storage.start(r.work) {
		return false
	}
	r.busy++
	return true
}

func (r *reader) withdraw(req *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting.Remove(req.element) // does nothing if it has been taken whole
}

func (r *reader) work() {
	var slots []*slot
	for {
		var stay bool
		slots, stay = r.take(slots[:0])
		if len(slots) > 0 {
			stay = r.serve(slots)
			clear(slots)
		} else if stay {
			select {
			case <-r.wake:
			case <-r.table.storage.life.Done():
				return
			}
		}
		if !stay {
			return
		}
	}
}

// take appends the next batch to slots. If there is none, the goroutine is no
// longer busy, and stay says whether it should wait as an idle one.
func (r *reader) take(slots []*slot) (_ []*slot, stay bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.waiting.Len() > 0 && len(slots) < r.batch.limit() {
		req := r.waiting.Back().Value.(*request)
		if req.ctx.Err() != nil { // its caller has not yet had the time to withdraw it
			r.waiting.Remove(req.element)
			continue
		}
		// A table has tasks or addresses, never both, and a task runs alone.
		if req.task != nil && len(slots) > 0 {
			break
		}
		for ; req.taken < len(req.slots) && len(slots) < r.batch.limit(); req.taken++ {
			slots = append(slots, &req.slots[req.taken])
		}
		if req.taken == len(req.slots) {
			r.waiting.Remove(req.element)
		} else {
			r.addReaderLocked()
		}
	}
	if len(slots) > 0 {
		return slots, true
	}
	r.busy--
	if r.idle+len(r.wake) >= maxIdleReaders {
		return slots, false
	}
	r.idle++
	return slots, true
}

// serve reads a batch, and reports whether the goroutine still has its place.
func (r *reader) serve(slots []*slot) (stay bool) {
	s, first := r.table.storage, slots[0]
	stuck, returned := time.AfterFunc(stuckAfter, r.replace), false
	defer func() {
		stay = stuck.Stop()
		if stay && !returned { // the store ended the goroutine
			r.replace()
		}
	}()

	// The read may be shared, so it keeps only the values of a caller's context, for tracing.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(first.request.ctx), s.ReadTimeout)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if first.request.task != nil {
		r.runTask(ctx, cancel, first)
	} else {
		began := time.Now()
		deadline, limited := first.request.ctx.Deadline()
		r.table.runReads(ctx, slots)
		took := time.Since(began)
		r.mu.Lock()
		r.batch.adjust(len(slots), took, limited && took > deadline.Sub(began)/2)
		r.mu.Unlock()
	}
	returned = true
	return true
}

// runTask ends early if its one caller leaves.
func (r *reader) runTask(ctx context.Context, cancel func(), sl *slot) {
	err := errReadAborted
	defer func() { sl.finish(err) }()
	defer context.AfterFunc(sl.request.ctx, cancel)()
	err = guard(func() error {
		if err := r.table.storage.board.Refresh(ctx); err != nil {
			return err
		}
		return sl.request.task(ctx)
	})
}

// replace gives up one goroutine's place.
func (r *reader) replace() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.busy--
	if r.waiting.Len() > 0 {
		r.addReaderLocked()
	}
}
