package middleware

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/classify"
	"github.com/lastgood/lastgood/internal/storage"
)

// A question is what differs between a method, a batch, an interval and an
// adapter's call. Everything else about a call is decided here, once. Values
// go by pointer, since copying them from step to step was a third of a call.
type question[V any] interface {
	id() questionID
	stamp(now storage.Time) storage.Stamp

	fetch(ctx *backendContext, timeout time.Duration, into *adapter.Answer[V])
	save(ctx *backendContext, value *V, c *storage.Change, detached bool) unsaved
	remove(c *storage.Change)
	load(ctx context.Context, r *reading, into *V) hit
	probe(*storage.Sample)

	// See adapter.Call.
	detach()
	discard()
}

// questionID is equal for calls that one backend call can answer.
type questionID struct {
	key      storage.ID
	from, to time.Time
}

type reading struct {
	now   storage.Time
	hurry bool // the backend is still to be asked, so leave it time

	// salvage is what a failed backend call did answer, at salvagedAt. It stands
	// whether or not it could be saved.
	salvage    any
	salvagedAt storage.Time
}

// hit describes a stored answer. A miss has the zero tier.
type hit struct {
	at      storage.Time
	tier    Tier
	partial bool // only some of a batch
	atOnce  bool // no time has passed since the reading
}

func hitOf(f *storage.Found) hit {
	if f.Memory {
		return hit{at: f.At, tier: TierMemory, atOnce: f.AtOnce}
	}
	return hit{at: f.At, tier: TierStore}
}

func (h hit) whole() bool { return h.tier != 0 && !h.partial }

// call is the state of one call.
type call[V any] struct {
	*core
	Result
	q       question[V]
	breaker *breaker.Breaker
	keyless unsaved      // why it has no key, and so no stored answer
	now     storage.Time // the last reading of the clock
	off     bool         // the mode is off, or the method could not migrate
	warm    *warmCall

	answer   adapter.Answer[V] // the backend's
	stored   V                 // the store's, if Origin is Fallback
	change   storage.Change
	reading  reading
	detached bool // an errand may still be using q
}

// value is what the caller gets.
func (c *call[V]) value() *V {
	if c.Origin == Fallback {
		return &c.stored
	}
	return &c.answer.Value
}

// load looks for the stored answer.
func (c *call[V]) load(ctx context.Context, hurry bool) hit {
	c.reading.now, c.reading.hurry = c.now, hurry
	return c.q.load(ctx, &c.reading, &c.stored)
}

var (
	errHeldOpen  = &breaker.OpenError{Kind: breaker.KindHeld}
	errAborted   = errors.New("lastgood: the backend func panicked or exited its goroutine")
	errNoBackend = errors.New("lastgood: the backend func is nil")
)

// run makes one call.
func (c *call[V]) run(ctx context.Context, m *core, b *breaker.Breaker, q question[V]) (err error) {
	c.core, c.breaker, c.q = m, b, q
	c.now = c.storage.Now()
	if c.observer != nil {
		began := c.now
		ctx, err = c.observer.CallStart(ctx, c.name), errAborted
		defer func() {
			c.observer.CallEnd(ctx, CallInfo{c.name, c.Result, err, max(0, c.storage.Now().Sub(began))})
		}()
	}
	err = c.decide(ctx)
	if c.Reason == ReasonCanceled {
		c.canceled.Add(1)
	} else {
		c.calls[c.Origin].Add(1)
	}
	if c.Origin == Fallback {
		noteFallback(ctx, c.Age)
	}
	if c.warm != nil {
		c.warm.finished(c.Result)
	}
	return err
}

func (c *call[V]) decide(ctx context.Context) error {
	mode := c.mode(c.now)
	if c.table.MigrationFailed(c.now) {
		mode = ModeOff
	}
	state := c.options.Breaker.State()
	if state == breaker.Closed {
		// What is set by hand on the method's breaker overrules an adapter's own.
		state = c.breaker.State()
	}
	c.off, c.State = mode == ModeOff, mode.apply(state)
	if err := ctx.Err(); err != nil {
		c.Reason = reasonOf(err)
		return c.fallBack(ctx, err)
	}
	if c.cache.warming.Load() > 0 {
		if c.warm, _ = ctx.Value(warmKey{}).(*warmCall); c.warm != nil {
			return c.warmUp(ctx)
		}
	}
	if s := c.table.Sample(c.now); s != nil {
		if c.keyless.cause == nil {
			c.q.probe(s)
		} else {
			c.table.CheckSample(s, nil, nil)
		}
	}
	if c.State == breaker.Reversed && c.serves() {
		return c.reversed(ctx)
	}

	permit, err := c.admit(mode)
	if err != nil {
		return c.fallBack(ctx, err)
	}
	var budget time.Duration
	if !c.off {
		budget = c.budget(ctx)
	}
	if soft := c.options.SoftTimeout; soft > 0 && soft < budget && c.serves() {
		return c.softly(ctx, permit)
	}
	return c.fallBack(ctx, c.ask(ctx, permit, budget))
}

func reasonOf(contextErr error) Reason {
	if errors.Is(contextErr, context.Canceled) {
		return ReasonCanceled
	}
	return ReasonTimeout
}

// serves reports whether the call may be given a stored answer.
func (c *call[V]) serves() bool { return c.keyless.cause == nil && c.State != breaker.Forced }

// admit asks for leave to call the backend.
func (c *call[V]) admit(mode Mode) (permit breaker.Permit, err error) {
	switch {
	case c.State == breaker.Forced:
	case mode == ModeOpen, c.breaker != c.options.Breaker && c.options.Breaker.State() == breaker.Open:
		err = errHeldOpen
	default:
		if permit, err = c.breaker.Allow(); permit.Probe() && c.State == breaker.Open {
			c.State = breaker.HalfOpen
		}
	}
	if err != nil {
		c.Reason = ReasonOpen
	}
	return permit, err
}

// fallBack serves the stored answer if the backend gave none, and otherwise
// returns err as it is.
func (c *call[V]) fallBack(ctx context.Context, err error) error {
	if c.Origin == Backend || c.Reason == ReasonCanceled || !c.serves() {
		return err
	}
	if c.answer.Effect == adapter.Salvage {
		c.reading.salvage, c.reading.salvagedAt = c.answer.Value, c.change.At
	}
	h := c.load(ctx, false)
	if h.tier == 0 {
		if errors.Is(ctx.Err(), context.Canceled) {
			c.Reason = ReasonCanceled
		}
		return err
	}
	c.q.discard()
	c.served(h, c.Reason, err)
	if h.partial {
		return err
	}
	return nil
}

func (c *call[V]) served(h hit, reason Reason, cause error) {
	if !h.atOnce {
		c.now = c.storage.Now()
	}
	c.Origin, c.Reason, c.Tier, c.Cause = Fallback, reason, h.tier, cause
	c.Age = max(0, c.now.Sub(h.at))
}

// ask calls the backend, tells the breaker, and saves or deletes.
func (c *call[V]) ask(ctx context.Context, permit breaker.Permit, budget time.Duration) error {
	a, change := &c.answer, &c.change
	change.Bulk = c.warm != nil
	if c.keyless.cause == nil {
		change.Stamp = c.q.stamp(c.now)
	}
	bc := &backendContext{tracker: Tracker{outer: ctx}, storage: c.storage, began: c.now}
	if c.observer != nil {
		change.Link = c.observer.Link(ctx)
		bc.tracker.outer = c.observer.BackendStart(ctx, c.name)
	}
	c.consult(bc, permit, budget)
	change.At, change.Now = c.now, c.now
	if bc.tracker.FellBack() {
		// An answer built from stored ones is as old as they are.
		c.Age = bc.tracker.Age()
		change.At = bc.began.Add(-c.Age)
	}

	good := a.Outcome == classify.Good
	if c.keyless.cause == nil && (a.Outcome == classify.Gone || good && a.Effect == adapter.Remove) {
		c.q.remove(change) // a batch may still have items to salvage
	}
	var problem unsaved
	switch {
	case c.keyless.cause != nil:
		if good {
			problem = c.keyless
		}
	case c.off:
		if refusal := c.table.MigrationErr(); good && refusal != nil {
			problem = unsaved{storage.SkipSchema, refusal}
		}
	case good && a.Effect == adapter.Replace, a.Effect == adapter.Salvage:
		change.Stamp = min(change.Stamp, staleStamp(bc, change.At))
		problem = c.q.save(bc, &a.Value, change, c.detached)
	}
	if a.Unsaved != nil && problem.cause == nil {
		problem = unsaved{a.Unsaved.Reason, a.Unsaved}
	}
	if problem.cause != nil {
		c.table.Skip(problem.reason, problem.cause)
		if c.warm != nil {
			c.warm.notSaved(problem)
		}
	}
	return a.Err
}

// staleStamp keeps an answer built from stored ones from replacing a newer one.
func staleStamp(bc *backendContext, at storage.Time) storage.Stamp {
	if bc.tracker.FellBack() {
		return storage.Stamp(at)
	}
	return 1<<63 - 1
}

// consult runs the backend func, and settles the permit even if it panics.
func (c *call[V]) consult(bc *backendContext, permit breaker.Permit, budget time.Duration) {
	a, returned := &c.answer, false
	defer func() {
		if !returned {
			c.Reason, a.Err = ReasonOutage, errAborted
			permit.Failure("panic")
		}
		if c.observer != nil {
			c.observer.BackendEnd(bc.tracker.outer, BackendInfo{c.name, c.Reason, a.Err})
		}
	}()
	c.q.fetch(bc, budget, a)
	byHand := judge(a, c.options.Classify, bc.refusals.Load())
	returned = true

	c.now = c.storage.Now()
	took := c.now.Sub(bc.began)
	// Clients report a cut-off call in many ways, so judge by context and clock.
	decided := byHand || a.Err == nil || a.Outcome == classify.Good || a.Outcome == classify.Gone
	switch {
	case !decided && errors.Is(bc.tracker.outer.Err(), context.Canceled):
		c.Reason = ReasonCanceled
		permit.Ignore()
	case !decided && budget > 0 && took >= budget-budget/50 && (a.Outcome != classify.Rejected || errors.Is(a.Err, context.DeadlineExceeded)):
		if c.Reason = ReasonTimeout; c.fair(budget) {
			permit.Failure(classify.KindTimeout)
		} else {
			permit.Ignore()
		}
	case a.Outcome == classify.Throttled:
		c.Reason = ReasonThrottled
		permit.Ignore()
	case a.Outcome == classify.Good, a.Outcome == classify.Gone, a.Outcome == classify.Rejected:
		c.Origin, c.Reason = Backend, answerReasons[a.Outcome]
		if a.Outcome != classify.Good {
			noteRefusal(bc.tracker.outer, a.Err, a.Outcome)
		}
		c.latency.observe(took)
		permit.Success()
	default:
		c.Reason = ReasonOutage
		permit.Failure(classify.Kind(a.Err))
	}
}

var answerReasons = [...]Reason{classify.Gone: ReasonGone, classify.Rejected: ReasonRejected}
