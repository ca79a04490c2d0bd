// Package otelbench measures what the OpenTelemetry observer adds to a call.
//
//	go test ./otelbench -bench . -benchmem
//
// The observer's cost is a row's time less that of "none". The "bare" rows make
// the same call, with no observer, inside plain spans with no attributes.
package otelbench

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/otel"
)

func backend(context.Context, int) (string, error) { return "an answer", nil }

func newCall(b *testing.B, observer *middleware.Observer, f func(context.Context, int) (string, error)) func(context.Context) {
	cache := testrig.Must(middleware.New(memstore.New(), &middleware.Options{MemoryBytes: 1 << 20, Observer: observer}))
	b.Cleanup(func() { _ = cache.Close() })
	wrapped := testrig.Must(middleware.NewMethod[int, string](cache, "offer", middleware.Shared(), nil)).Wrap(f)
	if err := cache.Init(b.Context()); err != nil {
		b.Fatal(err)
	}
	return func(ctx context.Context) { testrig.Must(wrapped(ctx, 1)) }
}

func BenchmarkUnsampled(b *testing.B) { run(b, sdktrace.NeverSample()) }

// With no span processor, this leaves out the cost of exporting.
func BenchmarkSampled(b *testing.B) { run(b, sdktrace.AlwaysSample()) }

func run(b *testing.B, sampler sdktrace.Sampler) {
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sampler)))
	tracer := tracers.Tracer("bench")
	ctx, _ := tracer.Start(context.Background(), "request")
	row := func(name string, build func(*testing.B) func(context.Context)) {
		b.Run(name, func(b *testing.B) {
			call := build(b)
			for b.Loop() {
				call(ctx)
			}
		})
	}
	observed := func(meters metric.MeterProvider) func(*testing.B) func(context.Context) {
		return func(b *testing.B) func(context.Context) {
			return newCall(b, testrig.Must(otel.New(&otel.Options{TracerProvider: tracers, MeterProvider: meters})), backend)
		}
	}

	row("none", func(b *testing.B) func(context.Context) { return newCall(b, nil, backend) })
	row("bare_call_span", func(b *testing.B) func(context.Context) { return inSpan(tracer, newCall(b, nil, backend)) })
	row("bare_call_and_backend_spans", func(b *testing.B) func(context.Context) {
		return inSpan(tracer, newCall(b, nil, func(ctx context.Context, key int) (string, error) {
			ctx, span := tracer.Start(ctx, "backend")
			defer span.End()
			return backend(ctx, key)
		}))
	})
	row("observer_traces", observed(noop.NewMeterProvider()))
	row("observer_traces_and_metrics", observed(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))))
}

func inSpan(tracer trace.Tracer, call func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		ctx, span := tracer.Start(ctx, "call")
		call(ctx)
		span.End()
	}
}
