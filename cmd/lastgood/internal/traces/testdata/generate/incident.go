package main

import (
	"context"
	"encoding/binary"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

// script has one request a row. The trace id of row n is n, counting from 1.
var script = []struct {
	second, millis               int
	root                         string // empty when the caller exports no spans
	method, origin, reason, tier string
	age                          float64
}{
	{0, 20, "GET /home", "balance", "backend", "", "", 0},
	{10, 30, "GET /home", "balance", "backend", "gone", "", 0},
	{20, 4, "GET /home", "balance", "fallback", "outage", "memory", 20},
	{30, 900, "GET /home", "balance", "fallback", "timeout", "store", 86400.5},
	{40, 2, "GET /café", "balance", "fallback", "open", "store", 40},
	{50, 1, "GET /café", "balance", "none", "open", "", 0},
	{55, 2, "", "balance", "fallback", "open", "store", 55},
	{60, 20, "GET /home", "balance", "backend", "", "", 0},
	{70, 5, "GET /home", "balance", "none", "canceled", "", 0},
	{200, 3, "GET /home", "balance", "none", "throttled", "", 0},
	{15, 1, "GET /home", "rates", "fallback", "reversed", "memory", 0.25},
	{25, 10, "GET /home", "rates", "backend", "rejected", "", 0},
}

// incident plays the script through a gateway and the bank service behind it.
func incident() (gateway, bank []sdktrace.ReadOnlySpan) {
	ids := &sequence{}
	service := func(name string) (trace.Tracer, *tracetest.SpanRecorder) {
		rec := tracetest.NewSpanRecorder()
		return sdktrace.NewTracerProvider(
			sdktrace.WithSpanProcessor(rec), sdktrace.WithIDGenerator(ids),
			sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", name))),
		).Tracer("incident"), rec
	}
	gatewayTracer, gatewaySpans := service("gateway")
	silentTracer, _ := service("silent")
	bankTracer, bankSpans := service("bank")

	for _, row := range script {
		start := time.Date(2026, 3, 2, 12, 0, row.second, 0, time.FixedZone("", 3*3600))
		begin := trace.WithTimestamp(start)
		end := trace.WithTimestamp(start.Add(time.Duration(row.millis) * time.Millisecond))
		server := trace.WithSpanKind(trace.SpanKindServer)
		caller := gatewayTracer
		if row.root == "" {
			caller = silentTracer
		}
		ctx, root := caller.Start(context.Background(), row.root, begin, server)
		ctx, entry := bankTracer.Start(ctx, "GET /"+row.method, begin, server)
		ctx, call := bankTracer.Start(ctx, "lastgood "+row.method, begin, trace.WithAttributes(
			attribute.String("lastgood.method", row.method), attribute.String("lastgood.origin", row.origin),
			attribute.String("lastgood.breaker.state", "closed")))
		if row.reason != "" {
			call.SetAttributes(attribute.String("lastgood.reason", row.reason))
		}
		if row.origin == "fallback" {
			call.SetAttributes(attribute.String("lastgood.tier", row.tier), attribute.Float64("lastgood.age", row.age))
		}
		if row.reason == "outage" {
			_, backend := bankTracer.Start(ctx, "backend "+row.method, begin, trace.WithAttributes(
				attribute.String("lastgood.method", row.method), attribute.IntSlice("ports", []int{80, 443})))
			backend.SetStatus(codes.Error, "")
			backend.AddEvent("retry", begin, trace.WithAttributes(attribute.String("lastgood.origin", "none")))
			backend.End(end)
		}
		call.End(end)
		entry.End(end)
		root.End(end)
	}
	return gatewaySpans.Ended(), bankSpans.Ended()
}

// sequence numbers traces and spans, so that tests can name them.
type sequence struct{ traces, spans uint64 }

func (s *sequence) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	s.traces++
	binary.BigEndian.PutUint64(id[8:], s.traces)
	return id, s.NewSpanID(ctx, id)
}

func (s *sequence) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	s.spans++
	binary.BigEndian.PutUint64(id[:], s.spans)
	return id
}
