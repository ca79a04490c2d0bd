package otel

import (
	"context"
	"errors"
	"maps"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/middleware"
)

// caches has the metrics that are read from each cache's Stats at collection.
type caches struct {
	writes, unusable, passedThrough             metric.Int64ObservableCounter
	state, shedding                             metric.Int64ObservableUpDownCounter
	queueSize, queueLength, memorySize          metric.Int64ObservableUpDownCounter
	readiness, readinessAge, readinessCallCount metric.Float64ObservableGauge

	mu   sync.Mutex
	open map[*func() middleware.Stats]struct{}
	// closed has the last counts of closed caches. A program closes its cache
	// before its meter provider, and what Close lost must still be exported.
	closed counts
}

func newCaches(meter metric.Meter) (*caches, error) {
	var (
		all  []metric.Observable
		errs []error
	)
	counter := func(name, unit, description string) metric.Int64ObservableCounter {
		i, err := meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, i), append(errs, err)
		return i
	}
	level := func(name, unit, description string) metric.Int64ObservableUpDownCounter {
		i, err := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, i), append(errs, err)
		return i
	}
	gauge := func(name, unit, description string) metric.Float64ObservableGauge {
		i, err := meter.Float64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, i), append(errs, err)
		return i
	}
	c := &caches{open: map[*func() middleware.Stats]struct{}{}, closed: counts{}}
	c.writes = counter("lastgood.writes", "{write}", "Writes and deletes, by what came of them.")
	c.unusable = counter("lastgood.unusable", "{answer}", "Stored answers that could not be served.")
	c.passedThrough = counter("lastgood.passed_through", "{request}", "Requests that went to the backend unprotected.")
	c.state = level("lastgood.breaker.state", "{breaker}", "1 for the state that a breaker is in, and 0 for the others.")
	c.shedding = level("lastgood.shedding", "{method}", "1 while a method's backend is behind, and otherwise 0.")
	c.queueSize = level("lastgood.queue.size", "By", "The size of the writes that wait for the store.")
	c.queueLength = level("lastgood.queue.length", "{write}", "The number of writes that wait for the store.")
	c.memorySize = level("lastgood.memory.size", "By", "The size of the LRU tier.")
	c.readiness = gauge("lastgood.readiness", "1", "The share of recent calls that had a stored answer to fall back on.")
	c.readinessAge = gauge("lastgood.readiness.age", "s", "How old those stored answers were.")
	c.readinessCallCount = gauge("lastgood.readiness.calls", "{call}", "About how many calls the readiness stands for.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	_, err := meter.RegisterCallback(c.observe, all...)
	return c, err
}

func (c *caches) attach(stats func() middleware.Stats) (detach func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[&stats] = struct{}{}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, &stats)
		c.count(c.closed, stats())
	}
}

func (c *caches) observe(_ context.Context, o metric.Observer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	total := maps.Clone(c.closed)
	for stats := range c.open {
		s := (*stats)()
		c.count(total, s)
		// Several caches' observations of an UpDownCounter add up.
		o.ObserveInt64(c.queueSize, s.QueueBytes)
		o.ObserveInt64(c.queueLength, int64(s.QueuedWrites))
		o.ObserveInt64(c.memorySize, s.MemoryBytes)
		for name, m := range s.Methods {
			c.observeMethod(o, keyMethod.String(name), m)
		}
	}
	for key, n := range total {
		attrs := []attribute.KeyValue{keyMethod.String(key.method)}
		if key.result != "" {
			attrs = append(attrs, keyResult.String(key.result))
		}
		if key.reason != "" {
			attrs = append(attrs, keyReason.String(key.reason))
		}
		o.ObserveInt64(*key.counter, int64(n), metric.WithAttributes(attrs...))
	}
	return nil
}

func (c *caches) observeMethod(o metric.Observer, method attribute.KeyValue, m middleware.MethodStats) {
	for _, state := range states {
		o.ObserveInt64(c.state, oneIf(state == m.State), metric.WithAttributes(method, keyState.String(state.String())))
	}
	o.ObserveInt64(c.shedding, oneIf(m.Shedding), metric.WithAttributes(method))

	// An idle method has no readiness, rather than a zero that would page someone.
	r := m.Readiness
	if r.Samples == 0 {
		return
	}
	o.ObserveFloat64(c.readiness, r.Share, metric.WithAttributes(method))
	o.ObserveFloat64(c.readinessCallCount, r.Calls, metric.WithAttributes(method))
	if r.Share > 0 {
		o.ObserveFloat64(c.readinessAge, r.MedianAge.Seconds(), metric.WithAttributes(method, keyRank.String("0.5")))
		o.ObserveFloat64(c.readinessAge, r.P95Age.Seconds(), metric.WithAttributes(method, keyRank.String("0.95")))
	}
}

var states = []breaker.State{breaker.Closed, breaker.Open, breaker.HalfOpen, breaker.Forced, breaker.Reversed}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// counts holds the value of each series of the counters.
type counts map[countKey]uint64

type countKey struct {
	counter                *metric.Int64ObservableCounter // a pointer, since an SDK's own type may not be comparable
	method, result, reason string
}

// count adds one cache's counters to total.
func (c *caches) count(total counts, s middleware.Stats) {
	for name, m := range s.Methods {
		total[countKey{&c.writes, name, "written", ""}] += m.Written
		total[countKey{&c.writes, name, "deleted", ""}] += m.Deleted
		total[countKey{&c.writes, name, "merged", ""}] += m.Merged
		total[countKey{&c.writes, name, "retried", ""}] += m.Retried
		for reason, n := range m.Skipped {
			total[countKey{&c.writes, name, "skipped", reason}] += n
		}
		for reason, n := range m.Unusable {
			total[countKey{&c.unusable, name, "", reason}] += n
		}
		for reason, n := range m.PassedThrough {
			total[countKey{&c.passedThrough, name, "", reason}] += n
		}
	}
}
