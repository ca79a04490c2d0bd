package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/lastgood/lastgood/middleware"
)

// instruments are the metrics that are recorded as things happen.
type instruments struct {
	calls, transitions   metric.Int64Counter
	duration, age, store metric.Float64Histogram
}

func (in *instruments) init(meter metric.Meter) error {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string, bounds []float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(bounds...))
		errs = append(errs, err)
		return h
	}
	const minute, hour, day = 60, 3600, 86400
	// A fallback behind an open circuit takes microseconds.
	latencies := []float64{0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}
	ages := []float64{1, 10, minute, 5 * minute, 15 * minute, hour, 6 * hour, day, 3 * day, 7 * day, 30 * day, 90 * day, 180 * day, 500 * day}

	in.calls = counter("lastgood.calls", "{call}", "Calls, by who answered and why.")
	in.transitions = counter("lastgood.breaker.transitions", "{transition}", "Changes of a breaker's state.")
	in.duration = seconds("lastgood.call.duration", "How long callers waited.", latencies)
	in.age = seconds("lastgood.fallback.age", "The age of the stored answers that were served.", ages)
	in.store = seconds("lastgood.store.duration", "How long operations on the store took.", latencies)
	return errors.Join(errs...)
}

// series holds the ready-made options for one method, origin and reason, so
// that recording a call allocates nothing.
type series struct {
	attributes    []attribute.KeyValue
	calls         []metric.AddOption
	duration, age []metric.RecordOption
}

func newSeries(method string, origin middleware.Origin, reason middleware.Reason) series {
	attrs := describe(method, origin, reason)
	return series{
		attributes: attrs,
		calls:      []metric.AddOption{metric.WithAttributes(attrs...)},
		duration:   []metric.RecordOption{metric.WithAttributes(describe(method, origin, 0)...)},
		age:        []metric.RecordOption{metric.WithAttributes(keyMethod.String(method), keyReason.String(reason.String()))},
	}
}

// startAtZero creates the series that alerts watch. A rate needs two samples,
// so a series born in an outage would hide that outage's first calls.
func (in *instruments) startAtZero(m *method) {
	for _, origin := range []middleware.Origin{middleware.Fallback, middleware.None} {
		for _, reason := range []middleware.Reason{middleware.ReasonOutage, middleware.ReasonTimeout, middleware.ReasonThrottled, middleware.ReasonOpen} {
			in.calls.Add(context.Background(), 0, m.series[origin][reason].calls...)
		}
	}
}

func (in *instruments) record(ctx context.Context, s *series, c middleware.CallInfo) {
	in.calls.Add(ctx, 1, s.calls...)
	in.duration.Record(ctx, c.Duration.Seconds(), s.duration...)
	if c.Origin == middleware.Fallback {
		in.age.Record(ctx, c.Age.Seconds(), s.age...)
	}
}
