package otel

import (
	"fmt"
	"sync"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastgood/lastgood/middleware"
)

const scopeName = "github.com/lastgood/lastgood/otel"

// "lastgood traces" and users' alert rules read these, so they never change.
const (
	keyMethod  = attribute.Key("lastgood.method")
	keyOrigin  = attribute.Key("lastgood.origin")
	keyReason  = attribute.Key("lastgood.reason")
	keyTier    = attribute.Key("lastgood.tier")
	keyAge     = attribute.Key("lastgood.age")
	keyResult  = attribute.Key("lastgood.result")
	keyRank    = attribute.Key("lastgood.quantile")
	keyState   = attribute.Key("lastgood.breaker.state")
	keyFrom    = attribute.Key("lastgood.breaker.previous_state")
	keyManual  = attribute.Key("lastgood.breaker.manual")
	keyCause   = attribute.Key("lastgood.breaker.cause")
	keyOpenFor = attribute.Key("lastgood.breaker.open_for")
)

// Options configures the observer. A zero field means its default.
type Options struct {
	// TracerProvider defaults to the global one, even if that is set later.
	TracerProvider trace.TracerProvider

	// MeterProvider defaults to the global one, even if that is set later.
	MeterProvider metric.MeterProvider
}

// New returns an observer for [middleware.Options]. Make one for a program; any
// number of caches may share it. A nil opts means the defaults.
func New(opts *Options) (*middleware.Observer, error) {
	tracers, meters := global.GetTracerProvider(), global.GetMeterProvider()
	if opts != nil && opts.TracerProvider != nil {
		tracers = opts.TracerProvider
	}
	if opts != nil && opts.MeterProvider != nil {
		meters = opts.MeterProvider
	}
	o := &observer{tracer: tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))}
	meter := meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	if err := o.instruments.init(meter, o.observeCalls); err != nil {
		return nil, fmt.Errorf("lastgood: creating the metrics of calls: %w", err)
	}
	caches, err := newCaches(meter)
	if err != nil {
		return nil, fmt.Errorf("lastgood: creating the metrics of the cache: %w", err)
	}
	return &middleware.Observer{
		CallStart: o.callStart, CallEnd: o.callEnd,
		BackendStart: o.backendStart, BackendEnd: o.backendEnd,
		StoreStart: o.storeStart, StoreEnd: o.storeEnd,
		Link: link, Transition: o.transition, Attach: caches.attach,
	}, nil
}

type observer struct {
	tracer      trace.Tracer
	instruments instruments
	methods     sync.Map // of a name to its *method
}

const lastReason = middleware.ReasonFalseNotFound

// method holds what would otherwise be built on every call.
type method struct {
	callSpan, backendSpan string
	series                [middleware.Fallback + 1][lastReason + 1]series
}

func (o *observer) method(name string) *method {
	if m, ok := o.methods.Load(name); ok {
		return m.(*method)
	}
	m := &method{callSpan: "lastgood " + name, backendSpan: "backend " + name}
	for origin := range m.series {
		for reason := range m.series[origin] {
			m.series[origin][reason].init(name, middleware.Origin(origin), middleware.Reason(reason))
		}
	}
	first, _ := o.methods.LoadOrStore(name, m)
	return first.(*method)
}

// describe returns the attributes that a call's span and its count share.
func describe(method string, origin middleware.Origin, reason middleware.Reason) []attribute.KeyValue {
	attrs := []attribute.KeyValue{keyMethod.String(method), keyOrigin.String(origin.String())}
	if reason != 0 {
		attrs = append(attrs, keyReason.String(reason.String()))
	}
	return attrs
}
