package middleware

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/internal/storage/history"
)

// An Interval protects a read of ordered history: the items of a key from one
// time up to, but not including, another. In an outage it answers any range that
// earlier answers cover, alone or together. It is safe for concurrent use.
type Interval[K, T any] struct {
	base[K, history.Page[T]]
	index history.Index[T]
}

// IntervalOptions configures an [Interval]. The options for Value apply to one
// item.
type IntervalOptions struct {
	MethodOptions

	// Order is the backend's, for a key whose stored answers each have too few
	// items to show it. By default a range of several such items is a miss.
	Order Order
}

// Order is the direction in which a backend lists items.
type Order uint8

// The orders.
const (
	Ascending  = Order(history.Ascending)
	Descending = Order(history.Descending)
)

// IntervalResult is the [Result] of an [Interval].
type IntervalResult struct {
	Result

	// Through is how far a fallback reaches. It is before the end that was asked
	// for when the stored answer was given before then, as for "the last 30 days"
	// or "this month": the items since are missing. It is zero for other origins.
	Through time.Time

	// Truncated reports that the backend func called [Truncated].
	Truncated bool
}

// NewInterval adds an interval method to the cache. when returns the time by
// which the backend selects and sorts an item. The other arguments are as for
// [NewMethod].
func NewInterval[K, T any](cache *Cache, name string, scope Scope, when func(T) time.Time, opts *IntervalOptions) (*Interval[K, T], error) {
	o := orZero(opts)
	var p problems
	p.refuse(when == nil, "the func that gives an item's time is nil")
	p.refuse(o.Order > Descending, "Order is %d; give Ascending, Descending, or 0 to learn it", o.Order)
	if err := errors.Join(p...); err != nil {
		return nil, failed(fmt.Sprintf("method %q", name), err)
	}
	m := &Interval[K, T]{}
	if err := m.init(cache, name, scope, o.MethodOptions, m.index.Merge); err != nil {
		return nil, err
	}
	m.index = history.Index[T]{Table: m.table, Codec: m.cells, Decode: m.decode, When: when, Order: history.Order(o.Order)}
	return m, nil
}

// Truncated tells an [Interval] that the answer being made under ctx stops short
// of the range, as at a page limit. A backend func calls it with the context it
// was given. Only the part of the range that the answer completed is saved.
func Truncated(ctx context.Context) {
	if c, ok := ctx.Value(backendKey{}).(*backendContext); ok {
		c.truncated.Store(true)
	}
}

// Do asks the backend for the items from from up to to, and saves them. If the
// backend fails, Do returns them from the newest stored answers, in the
// backend's order; if those leave a gap, it returns the backend's error.
func (m *Interval[K, T]) Do(ctx context.Context, key K, from, to time.Time, backend func(ctx context.Context, key K, from, to time.Time) ([]T, error)) ([]T, IntervalResult, error) {
	if backend == nil {
		return nil, IntervalResult{}, errNoBackend
	}
	// Not from.After(to), which may compare monotonic readings.
	if from.Round(0).After(to) {
		return nil, IntervalResult{}, failed(m.name, fmt.Errorf("from (%v) is after to (%v)", from.Round(0), to.Round(0)))
	}
	c := &call[[]T]{}
	q := &window[K, T]{method: m, key: key, from: from, to: to, backend: backend}
	c.keyless = m.address(ctx, key, &q.address)
	err := c.run(ctx, m.core, m.options.Breaker, q)
	result := IntervalResult{Result: c.Result, Truncated: c.Origin == Backend && q.truncated}
	if c.Origin == Fallback {
		if result.Through = to; q.reach != q.extent().To {
			result.Through = q.reach.Time().In(to.Location())
		}
	}
	return *c.value(), result, err
}

// Wrap returns backend behind [Interval.Do].
func (m *Interval[K, T]) Wrap(backend func(ctx context.Context, key K, from, to time.Time) ([]T, error)) func(ctx context.Context, key K, from, to time.Time) ([]T, error) {
	return func(ctx context.Context, key K, from, to time.Time) ([]T, error) {
		items, _, err := m.Do(ctx, key, from, to, backend)
		return items, err
	}
}

// Forget deletes the whole history of key, as [Method.Forget] does.
func (m *Interval[K, T]) Forget(ctx context.Context, key K) error { return m.forget(ctx, key) }

// window is the question of an Interval.
type window[K, T any] struct {
	inProcess
	method   *Interval[K, T]
	address  storage.Address
	key      K
	from, to time.Time
	backend  func(context.Context, K, time.Time, time.Time) ([]T, error)

	truncated bool            // set by fetch
	reach     history.Instant // set by load
}

func (q *window[K, T]) extent() history.Range {
	return history.Range{From: history.At(q.from), To: history.At(q.to)}
}

func (q *window[K, T]) id() questionID {
	return questionID{q.address.ID(), q.from.UTC(), q.to.UTC()}
}

func (q *window[K, T]) stamp(now storage.Time) storage.Stamp {
	return q.method.storage.Stamp(&q.address, now)
}

func (q *window[K, T]) fetch(ctx *backendContext, timeout time.Duration, a *adapter.Answer[[]T]) {
	a.Value, a.Err = limited(ctx, timeout, q.key, func(ctx context.Context, key K) ([]T, error) {
		return q.backend(ctx, key, q.from, q.to)
	})
	q.truncated = ctx.truncated.Load()
}

func (q *window[K, T]) save(ctx *backendContext, items *[]T, c *storage.Change, detached bool) unsaved {
	if detached {
		if problem := q.method.unchanged(ctx.tracker.outer, q.key, &q.address); problem.cause != nil {
			return problem
		}
	}
	err := q.method.index.Save(&q.address, q.extent(), *items, q.truncated, c)
	if errors.Is(err, history.ErrInvalid) {
		return unsaved{skipDisordered, err}
	}
	return unsaved{skipValue, err}
}

func (q *window[K, T]) remove(c *storage.Change) { q.method.table.QueueDeleteResource(&q.address, c) }

func (q *window[K, T]) load(ctx context.Context, r *reading, into *[]T) hit {
	answer, ok := q.method.index.Load(ctx, &q.address, q.extent(), r.hurry)
	if !ok {
		return hit{}
	}
	*into, q.reach = answer.Items, answer.Reach
	return hit{at: answer.At, tier: TierStore}
}

func (q *window[K, T]) probe(s *storage.Sample) {
	m := q.method
	m.index.CheckSample(s, m.keyParts(q.key), q.address, q.extent(), q.stamp(m.storage.Now()))
}
