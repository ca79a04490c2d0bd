package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

// telemetry is the usual set-up of the OpenTelemetry SDK, except that three
// services share this process, and so its exporters.
type telemetry struct {
	file       *os.File
	processors []sdktrace.SpanProcessor
	meters     *sdkmetric.MeterProvider
}

func newTelemetry(ctx context.Context, traceFile string) (_ *telemetry, err error) {
	t := &telemetry{}
	if t.file, err = os.Create(traceFile); err != nil {
		return nil, err
	}
	toFile, err := stdouttrace.New(stdouttrace.WithWriter(t.file))
	if err != nil {
		return nil, err
	}
	t.processors = append(t.processors, sdktrace.NewBatchSpanProcessor(toFile, sdktrace.WithBlocking()))

	spans, err := otlp[sdktrace.SpanExporter]("TRACES",
		func() (sdktrace.SpanExporter, error) { return otlptracehttp.New(ctx) },
		func() (sdktrace.SpanExporter, error) { return otlptracegrpc.New(ctx) })
	if err != nil {
		return nil, err
	}
	if spans != nil {
		t.processors = append(t.processors, sdktrace.NewBatchSpanProcessor(spans))
	}

	metrics, err := otlp[sdkmetric.Exporter]("METRICS",
		func() (sdkmetric.Exporter, error) { return otlpmetrichttp.New(ctx) },
		func() (sdkmetric.Exporter, error) { return otlpmetricgrpc.New(ctx) })
	if err != nil {
		return nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(named("bank"))}
	if metrics != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
	}
	t.meters = sdkmetric.NewMeterProvider(options...)
	return t, nil
}

// otlp returns the exporter that the environment asks for, or nil. The
// exporters read the other OTEL_EXPORTER_OTLP_ variables themselves.
func otlp[E any](signal string, overHTTP, overGRPC func() (E, error)) (none E, err error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch choice := os.Getenv("OTEL_" + signal + "_EXPORTER"); {
	case choice == "none", choice != "otlp" && setting("ENDPOINT") == "":
		return none, nil
	case setting("PROTOCOL") == "grpc":
		return overGRPC()
	default:
		return overHTTP()
	}
}

func named(service string) *resource.Resource {
	return resource.NewSchemaless(semconv.ServiceName(service))
}

func (t *telemetry) service(name string) trace.TracerProvider {
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(named(name))}
	for _, p := range t.processors {
		options = append(options, sdktrace.WithSpanProcessor(p))
	}
	return sdktrace.NewTracerProvider(options...)
}

func (t *telemetry) shutdown() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	for _, p := range t.processors {
		err = errors.Join(err, p.Shutdown(ctx))
	}
	return errors.Join(err, t.meters.Shutdown(ctx), t.file.Close())
}

func tracedClient(tracers trace.TracerProvider) *http.Client {
	return &http.Client{Transport: otelhttp.NewTransport(http.DefaultTransport, tracedBy(tracers)...)}
}

func tracedHandler(h http.Handler, tracers trace.TracerProvider) http.Handler {
	return otelhttp.NewHandler(h, "", tracedBy(tracers)...)
}

func tracedBy(tracers trace.TracerProvider) []otelhttp.Option {
	return []otelhttp.Option{otelhttp.WithTracerProvider(tracers), otelhttp.WithPropagators(propagation.TraceContext{})}
}
