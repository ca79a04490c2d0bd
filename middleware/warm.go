package middleware

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/storage"
)

const maxWarmConcurrency = 100_000

// WarmOptions configures [Warm]. A zero field means its default.
type WarmOptions struct {
	// Rate is the most backend calls a second. It is halved when the backend
	// fails or throttles, and climbs back as it answers. The default is 10.
	Rate float64

	// Concurrency is the most items under way at once. The default is 4.
	Concurrency int

	// SkipFresherThan, if set, skips the calls that have a stored answer younger
	// than this. Those do not count against Rate, so a run resumes cheaply.
	SkipFresherThan time.Duration

	// RepeatAfter, if set, starts another pass this long after each one ends,
	// until the context does.
	RepeatAfter time.Duration

	// Progress is called about ten times a second and at the end of each pass,
	// one call at a time.
	Progress func(WarmReport)
}

// WarmReport counts the items of a warm-up, over all its passes.
type WarmReport struct {
	Passes int // that were completed
	Saved  int
	Fresh  int // skipped, for a stored answer that is young enough
	Failed int

	// Failures counts the failed items by [Reason], by why the answer was not
	// saved, or as "error" when only the item's func failed.
	Failures map[string]int
	// Examples holds the first error of each kind in Failures.
	Examples map[string]error

	Rate float64 // the limit now in force
}

// Done returns the number of items that have finished.
func (r WarmReport) Done() int { return r.Saved + r.Fresh + r.Failed }

// Warm fills the cache before it is needed. It runs call for each item, which
// may be a key, a user or both; call passes its context, with the user added,
// to any wrapped calls of this cache. Those calls alone are Forced, so Warm can
// run beside live traffic. They wait for the rate limit and for room in the write
// queue, and fail while the method's mode is open or off.
//
// Warm returns when the answers are in the store, or when ctx ends. Items that
// fail are in the report, not in the error. If call panics, so does Warm.
func Warm[T any](
	ctx context.Context, cache *Cache, items iter.Seq[T], call func(context.Context, T) error, opts *WarmOptions,
) (WarmReport, error) {
	o := orZero(opts)
	var p problems
	p.refuse(cache == nil || items == nil || call == nil, "the cache, the items and the func must not be nil")
	p.refuse(o.Rate < 0 || math.IsNaN(o.Rate) || math.IsInf(o.Rate, 0),
		"Rate is %v; give the calls a second that the backend can spare", o.Rate)
	p.refuse(o.Concurrency < 0 || o.Concurrency > maxWarmConcurrency,
		"Concurrency is %d; give between 1 and %d, or 0 for the default", o.Concurrency, maxWarmConcurrency)
	p.duration("SkipFresherThan", o.SkipFresherThan, 0)
	p.duration("RepeatAfter", o.RepeatAfter, 0)
	if len(p) > 0 {
		return WarmReport{}, failed("warm", errors.Join(p...))
	}
	o.Rate, o.Concurrency = cmp.Or(o.Rate, 10), cmp.Or(o.Concurrency, 4)

	cache.warming.Add(1)
	defer cache.warming.Add(-1)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A burst of 20 ms of calls makes up for timers that fire late.
	limiter := rate.NewLimiter(rate.Limit(o.Rate), 1+int(min(o.Rate/50, 1<<20)))
	w := &warming{options: o, stop: stop, within: ctx.Value(backendKey{}), limiter: limiter}
	w.report.Failures, w.report.Examples = map[string]int{}, map[string]error{}
	for {
		warmPass(ctx, w, items, call)
		if w.panicked != nil {
			panic(w.panicked)
		}
		err := context.Cause(ctx)
		if err == nil {
			err = cache.storage.Flush(ctx)
		}
		if err == nil {
			w.report.Passes++
		}
		report := w.progress()
		if err != nil || o.RepeatAfter == 0 {
			return report, failed("warm", err)
		}
		select {
		case <-time.After(o.RepeatAfter):
		case <-ctx.Done():
			return report, failed("warm", context.Cause(ctx))
		}
	}
}

func warmPass[T any](ctx context.Context, w *warming, items iter.Seq[T], call func(context.Context, T) error) {
	queue := make(chan T, w.options.Concurrency)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(queue)
	for range w.options.Concurrency {
		workers.Go(func() {
			returned := false
			defer func() {
				if !returned {
					w.abort(recover())
				}
			}()
			for item := range queue {
				if ctx.Err() != nil {
					continue
				}
				wc := &warmCall{warming: w}
				if err := call(context.WithValue(ctx, warmKey{}, wc), item); err == nil || ctx.Err() == nil {
					w.count(wc, err)
				}
			}
			returned = true
		})
	}
	for item := range items {
		select {
		case queue <- item:
		case <-ctx.Done():
			return
		}
	}
}

// warming is the state of one Warm.
type warming struct {
	options WarmOptions
	limiter *rate.Limiter
	stop    context.CancelCauseFunc
	within  any // the backend call that Warm itself runs in, if any

	mu        sync.Mutex
	report    WarmReport
	paced     time.Time // when the limit last changed
	reported  time.Time
	reporting atomic.Bool
	panicked  any
}

// abort ends the warm-up for a worker that panicked or exited. The panic moves to
// Warm's caller, who can recover; on the worker it would end a serving instance.
func (w *warming) abort(panicked any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.panicked == nil {
		w.panicked = panicked
	}
	w.stop(errWarmExit)
}

// warmCall is what the wrapped calls for one item came to. The mutex of its
// warming guards it.
type warmCall struct {
	*warming
	calls, fresh int
	failure      string
	err          error
}

type warmKey struct{}

var (
	errWarmOff  = errors.New("lastgood: the method is off or could not migrate, so nothing would be saved")
	errWarmIdle = errors.New("the func made no wrapped call with the context that it was given")
	errWarmExit = errors.New("the func exited its goroutine")
)

// warmUp is how the engine makes a call for Warm.
func (c *call[V]) warmUp(ctx context.Context) (err error) {
	c.State = breaker.Forced
	if young := c.warm.options.SkipFresherThan; young > 0 && c.keyErr.cause == nil && !c.off {
		if h := c.load(storage.Bulk(ctx), c.now.time, false); h.whole() && c.now.time.Sub(h.at) < young {
			c.serve(&h, ReasonReversed, nil)
			return nil
		}
	}
	err = c.storage.WaitForRoom(ctx)
	if errors.Is(err, ErrClosed) {
		c.warm.stop(err)
	}
	if err == nil {
		err = c.warm.pace(ctx)
	}
	// The wait may have been long, and an operator may have stepped in.
	c.now = c.clock()
	switch mode := c.mode(c.now.time); {
	case err != nil:
		c.Reason = ReasonCanceled
	case mode == ModeOpen:
		c.Reason, err = ReasonOpen, errHeldOpen
	case mode == ModeOff, c.table.MigrationErr() != nil:
		err = cmp.Or(c.table.MigrationErr(), errWarmOff)
	default:
		c.off = false
		return c.fetchAndStore(ctx, breaker.Permit{})
	}
	return err
}

// pace waits for a call's turn.
func (w *warming) pace(ctx context.Context) error {
	// A call from inside a backend func would wait on that func's timeout, so it
	// goes at once, and the next call waits for both.
	if ctx.Value(backendKey{}) != w.within {
		w.limiter.Reserve()
		return nil
	}
	err := w.limiter.Wait(ctx)
	if _, hasDeadline := ctx.Deadline(); err != nil && hasDeadline {
		// The limiter refuses at once a wait that would pass the deadline.
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (w *warmCall) notSaved(problem unsaved) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure, w.err = problem.reason, problem.cause
}

// finished notes one wrapped call, and sets the pace by it.
func (w *warmCall) finished(r Result) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls++
	limit, full := w.limiter.Limit(), rate.Limit(w.options.Rate)
	next, every := limit, time.Second
	switch r.Reason {
	case 0:
		next = min(full, limit+full/10)
	case ReasonReversed:
		w.fresh++
	case ReasonOutage, ReasonTimeout, ReasonThrottled, ReasonFalseSuccess, ReasonFalseNotFound:
		// Calls that were under way together fail together, and count as one.
		next, every = max(limit/2, min(full/64, 1)), time.Second/10
		fallthrough
	default:
		w.failure = r.Reason.String()
	}
	if next != limit && time.Since(w.paced) >= every {
		w.paced = time.Now()
		w.limiter.SetLimit(next)
	}
}

func (w *warming) count(wc *warmCall, err error) {
	w.mu.Lock()
	err = cmp.Or(err, wc.err)
	if err == nil && wc.calls == 0 {
		err = errWarmIdle
	}
	switch r := &w.report; {
	case err != nil || wc.failure != "":
		kind := cmp.Or(wc.failure, "error")
		r.Failed++
		r.Failures[kind]++
		r.Examples[kind] = cmp.Or(r.Examples[kind], err)
	case wc.fresh == wc.calls:
		r.Fresh++
	default:
		r.Saved++
	}
	due := w.options.Progress != nil && time.Since(w.reported) >= time.Second/10
	w.mu.Unlock()
	if due && w.reporting.CompareAndSwap(false, true) {
		defer w.reporting.Store(false)
		w.progress()
	}
}

func (w *warming) progress() WarmReport {
	w.mu.Lock()
	r := w.report
	r.Failures, r.Examples, r.Rate = maps.Clone(r.Failures), maps.Clone(r.Examples), float64(w.limiter.Limit())
	w.reported = time.Now()
	w.mu.Unlock()
	if w.options.Progress != nil {
		w.options.Progress(r)
	}
	return r
}
