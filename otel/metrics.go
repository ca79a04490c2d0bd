package otel

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/lastgood/lastgood/middleware"
)

// instruments are the metrics that are recorded as things happen.
type instruments struct {
	transitions          metric.Int64Counter
	duration, age, store metric.Float64Histogram
}

func (in *instruments) init(meter metric.Meter, calls metric.Int64Callback) error {
	var errs []error
	seconds := func(name, description string, bounds []float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(bounds...))
		errs = append(errs, err)
		return h
	}
	const minute, hour, day = 60, 3600, 86400
	// A fallback behind an open circuit takes microseconds.
	latencies := []float64{0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}
	ages := []float64{
		1, 10, minute, 5 * minute, 15 * minute, hour, 6 * hour,
		day, 3 * day, 7 * day, 30 * day, 90 * day, 180 * day, 500 * day,
	}

	// Calls are counted here and read at collection, for a fraction of what the SDK's Add costs.
	_, callsErr := meter.Int64ObservableCounter("lastgood.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls, by who answered and why."), metric.WithInt64Callback(calls))
	transitions, transitionsErr := meter.Int64Counter("lastgood.breaker.transitions", metric.WithUnit("{transition}"),
		metric.WithDescription("Changes of a breaker's state."))
	in.transitions, errs = transitions, append(errs, callsErr, transitionsErr)
	in.duration = seconds("lastgood.call.duration", "How long callers waited.", latencies)
	in.age = seconds("lastgood.fallback.age", "The age of the stored answers that were served.", ages)
	in.store = seconds("lastgood.store.duration", "How long operations on the store took.", latencies)
	return errors.Join(errs...)
}

// series has the count and the ready-made options of one method, origin and
// reason, so that recording a call allocates nothing.
type series struct {
	calls         atomic.Int64
	attributes    []attribute.KeyValue
	duration, age []metric.RecordOption
	// Alerts watch this series, so it is reported from zero. A rate needs two
	// samples, and a series born in an outage would hide that outage's first calls.
	watched bool
}

func (s *series) init(method string, origin middleware.Origin, reason middleware.Reason) {
	s.attributes = describe(method, origin, reason)
	s.duration = []metric.RecordOption{metric.WithAttributes(describe(method, origin, 0)...)}
	s.age = []metric.RecordOption{metric.WithAttributes(keyMethod.String(method), keyReason.String(reason.String()))}
	switch reason {
	case middleware.ReasonOutage, middleware.ReasonTimeout, middleware.ReasonThrottled, middleware.ReasonOpen,
		middleware.ReasonFalseSuccess, middleware.ReasonFalseNotFound:
		s.watched = origin != middleware.Backend
	case middleware.ReasonShed: // only calls with a stored answer are shed
		s.watched = origin == middleware.Fallback
	}
}

func (o *observer) observeCalls(_ context.Context, to metric.Int64Observer) error {
	for _, value := range o.methods.Range {
		m := value.(*method)
		for origin := range m.series {
			for reason := range m.series[origin] {
				s := &m.series[origin][reason]
				if n := s.calls.Load(); n > 0 || s.watched {
					to.Observe(n, metric.WithAttributes(s.attributes...))
				}
			}
		}
	}
	return nil
}

func (in *instruments) record(ctx context.Context, s *series, c *middleware.CallInfo) {
	s.calls.Add(1)
	in.duration.Record(ctx, c.Duration.Seconds(), s.duration...)
	if c.Origin == middleware.Fallback {
		in.age.Record(ctx, c.Age.Seconds(), s.age...)
	}
}
