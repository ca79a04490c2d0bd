package storage

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/lastgood/lastgood/internal/storage/local"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	maxBatch      = 8192
	maxBatchBytes = 8 << 20
	// A batch is filled in rounds, in which each table's deletes and its answers
	// get this much each. So a backlog of one kind holds up no other.
	roundJobs  = 256
	roundBytes = 256 << 10
	// While there is a backlog, one batch is encoded as another is being stored.
	maxBatchesInFlight = 2
	// maxMerges bounds the merges of one table that run at once.
	maxMerges = 16

	// linger after a small batch lets the next one fill.
	linger = 10 * time.Millisecond
	// maxRest bounds the pause that lets keys which change on every call merge.
	maxRest = 100 * time.Millisecond
)

// The writer moves what is queued to the store.
type writer struct {
	*Storage
	turn int // the table that starts the next batch; used by writeLoop alone

	mu  sync.Mutex // guards err and each table's retryState
	err error      // why the last write failed; nil if it did not
}

// retryState is a table's back-off after its writes have failed.
type retryState struct {
	backoff storeutil.Backoff
	at      Time
}

func (s *Storage) wakeWriter() {
	s.local.Writes.Send()
	s.local.Merges.Send()
}

func (w *writer) writeLoop() {
	idle := make(chan *batch, maxBatchesInFlight)
	for range maxBatchesInFlight {
		idle <- &batch{}
	}
	for w.life.Err() == nil {
		b := <-idle
		full, next := w.fill(b)
		if full {
			w.running.Go(func() {
				w.write(b)
				idle <- b
			})
			continue
		}
		if len(b.jobs) == 0 {
			idle <- b
			w.pause(next.from(w.Now()), w.local.Writes)
			continue
		}
		began := time.Now()
		churning := w.write(b)
		idle <- b
		if w.local.Pressed() {
			continue
		}
		rest := linger
		if churning {
			// Writing again at once would keep the store busy to no end.
			rest = min(max(linger, 9*time.Since(began)), maxRest)
		}
		w.pause(rest, w.local.Hurry)
	}
}

// An alarm is the earliest of some times, or zero if there were none.
type alarm Time

func (a *alarm) set(at Time) {
	if at != 0 && (*a == 0 || alarm(at) < *a) {
		*a = alarm(at)
	}
}

// from returns the argument for pause.
func (a *alarm) from(now Time) time.Duration {
	if *a == 0 {
		return 0
	}
	return max(Time(*a).Sub(now), time.Microsecond)
}

// writable returns the table's migration if it can be written now, and otherwise
// nil, with next set to when it can be if that is known.
func (w *writer) writable(t *Table, now Time, next *alarm) *migrate.State {
	state := t.migration.State()
	if state.Pending() {
		t.migration.Start(now)
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.retry.at > now {
		next.set(t.retry.at)
		return nil
	}
	return state
}

// fill takes the next batch from the queue. If that is empty, next is when there may be one.
func (w *writer) fill(b *batch) (full bool, next alarm) {
	type source struct {
		origin
		deletes bool
	}
	now, tables := w.Now(), w.Tables()
	var sources []source
	w.turn++
	for i := range tables {
		t := tables[(w.turn+i)%len(tables)]
		deletes, writes := t.local.HasDeletes(), t.local.HasWrites() && !t.paged()
		if !deletes && !writes {
			continue
		}
		state := w.writable(t, now, &next)
		if state != nil && deletes {
			sources = append(sources, source{origin{t, state}, true})
		}
		if state != nil && writes {
			sources = append(sources, source{origin{t, state}, false})
		}
	}

	total := local.Quota{Jobs: maxBatch, Bytes: maxBatchBytes}
	for len(sources) > 0 && !total.Spent() {
		sources = slices.DeleteFunc(sources, func(s source) (exhausted bool) {
			if total.Spent() {
				return false
			}
			// A source that is alone takes whole shards, which suits the store.
			given := total
			if len(sources) > 1 {
				given = local.Quota{Jobs: min(roundJobs, total.Jobs), Bytes: min(roundBytes, total.Bytes)}
			}
			left := given
			if s.deletes {
				b.jobs = s.table.local.TakeDeletes(b.jobs, &left)
			} else {
				var due Time
				b.jobs, due = s.table.local.TakeWrites(b.jobs, &left, now)
				next.set(due)
			}
			for len(b.origins) < len(b.jobs) {
				b.origins = append(b.origins, s.origin)
			}
			total.Jobs, total.Bytes = total.Jobs-given.Jobs+left.Jobs, total.Bytes-given.Bytes+left.Bytes
			return !left.Spent()
		})
	}
	return total.Spent(), next
}

// mergeLoop starts the merges of the tables of pages. Each reads the store before
// it writes, so they run apart from the writer.
func (w *writer) mergeLoop() {
	for {
		var next alarm
		started, limited := false, false
		for _, t := range w.Tables() {
			if t.paged() && t.local.HasWrites() {
				n, room := w.startMerges(t, &next)
				started, limited = started || n > 0, limited || n == room
			}
		}
		// A hot key's answers pile up for a moment, and are then merged as one.
		if started && !limited && !w.local.Pressed() {
			w.pause(linger, nil)
		}
		if !w.pause(next.from(w.Now()), w.local.Merges) {
			return
		}
	}
}

// startMerges returns how many it started, and how many it had room for.
func (w *writer) startMerges(t *Table, next *alarm) (started, room int) {
	now := w.Now()
	room = maxMerges - int(t.merging.Load())
	state := w.writable(t, now, next)
	if state == nil {
		return 0, room
	}
	jobs, _ := t.local.TakeWrites(nil, &local.Quota{Jobs: room, Bytes: math.MaxInt64}, now)
	for i := range jobs {
		t.merging.Add(1)
		w.running.Go(func() {
			b := &batch{jobs: jobs[i : i+1], origins: []origin{{t, state}}}
			w.merge(b.origins[0], &b.jobs[0])
			w.finish(b)
			t.merging.Add(-1)
			w.local.Merges.Send()
		})
	}
	return len(jobs), room
}

// finish takes what was stored out of the queue, puts the rest back, and empties b.
// It reports whether most of the batch was outdated by the time that it landed.
func (w *writer) finish(b *batch) (churning bool) {
	now := w.Now()
	w.noteOutcome(b, now)
	outdated := 0
	for i := range b.jobs {
		if b.origins[i].table.local.Finish(&b.jobs[i], now) {
			outdated++
		}
	}
	w.local.AnnounceRoom()
	churning = 2*outdated > len(b.jobs)
	clear(b.jobs)
	b.jobs, b.origins = b.jobs[:0], b.origins[:0]
	return churning
}

// noteOutcome backs off from the tables whose writes failed, and logs a change in the store's health.
func (w *writer) noteOutcome(b *batch, now Time) {
	w.mu.Lock()
	before := w.err
	w.err = nil
	for i := range b.jobs {
		if retry := &b.origins[i].table.retry; b.jobs[i].Err != nil {
			w.err = b.jobs[i].Err
			if retry.at <= now {
				retry.at = now.Add(retry.backoff.Next())
			}
		}
	}
	for _, o := range b.origins {
		if o.table.retry.at <= now {
			o.table.retry.backoff = migrate.NewBackoff()
		}
	}
	after := w.err
	w.mu.Unlock()

	if w.life.Err() != nil {
		return
	}
	if before == nil && after != nil {
		w.Logger.Warn("lastgood: the store is refusing writes; they stay queued and are retried", "cause", after)
	}
	if before != nil && after == nil {
		w.Logger.Info("lastgood: the store is taking writes again")
	}
}

// retryNow ends every table's back-off.
func (w *writer) retryNow() {
	tables := w.Tables()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range tables {
		t.retry.at = 0
	}
}

func (w *writer) lastError() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}
