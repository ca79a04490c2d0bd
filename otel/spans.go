package otel

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/middleware"
)

func (o *observer) callStart(ctx context.Context, method string) context.Context {
	ctx, _ = o.tracer.Start(ctx, o.method(method).callSpan)
	return ctx
}

func (o *observer) callEnd(ctx context.Context, c middleware.CallInfo) {
	series := &o.method(c.Method).series[c.Origin][c.Reason]
	o.instruments.record(ctx, series, &c)

	span := trace.SpanFromContext(ctx)
	if span.IsRecording() {
		attrs := append(append(make([]attribute.KeyValue, 0, 6), series.attributes...), keyState.String(c.State.String()))
		if c.Tier != 0 {
			attrs = append(attrs, keyTier.String(c.Tier.String()))
		}
		if c.Origin == middleware.Fallback || c.Age > 0 {
			attrs = append(attrs, keyAge.Float64(c.Age.Seconds()))
		}
		span.SetAttributes(attrs...)
		if c.Err != nil && c.Origin != middleware.Backend {
			markFailed(span, c.Reason, c.Err)
		}
	}
	span.End()
}

// markFailed gives a span the status Error, unless it was the caller who gave
// up. It leaves out the error's text, which may hold URLs and user names.
func markFailed(span trace.Span, reason middleware.Reason, err error) {
	switch reason {
	case middleware.ReasonCanceled:
		return
	case middleware.ReasonTimeout: // clients report one in many types
		span.SetAttributes(semconv.ErrorTypeKey.String("timeout"))
	default:
		span.SetAttributes(semconv.ErrorType(err))
	}
	span.SetStatus(codes.Error, "")
}

// traced reports whether children of the span in ctx are worth starting. That
// span may have ended, as a call has when its background refresh begins.
func traced(ctx context.Context) bool {
	span := trace.SpanFromContext(ctx)
	return span.SpanContext().IsSampled() || span.IsRecording()
}

func (o *observer) backendStart(ctx context.Context, method string) context.Context {
	if traced(ctx) {
		ctx, _ = o.tracer.Start(ctx, o.method(method).backendSpan)
	}
	return ctx
}

func (o *observer) backendEnd(ctx context.Context, b middleware.BackendInfo) {
	// If backendStart began no span, this is the call's, which is not recording.
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(keyMethod.String(b.Method))
	if b.Reason != 0 {
		span.SetAttributes(keyReason.String(b.Reason.String()))
		if b.Reason != middleware.ReasonGone && b.Reason != middleware.ReasonRejected {
			markFailed(span, b.Reason, b.Err)
		}
	}
	span.End()
}

// link keeps only the ids of a call's span, not its context, while the write is queued.
func link(ctx context.Context) any {
	if sc := trace.SpanContextFromContext(ctx); sc.IsSampled() {
		return sc
	}
	return nil
}

type storeKey struct{}

type storeOperation struct {
	began time.Time
	span  trace.Span // nil if it serves no traced call
}

func (o *observer) storeStart(ctx context.Context, s middleware.StoreInfo) context.Context {
	op := &storeOperation{began: time.Now()}
	// Work for no traced call, such as polling for modes, would be a trace of
	// one span every few seconds.
	if len(s.Links) > 0 || traced(ctx) {
		name, attrs := s.Operation, storeAttributes(s)
		if s.Table != "" {
			name, attrs = name+" "+s.Table, append(attrs, semconv.DBCollectionName(s.Table))
		}
		if s.Count > 1 {
			attrs = append(attrs, semconv.DBOperationBatchSize(s.Count))
		}
		opts := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attrs...)}
		for _, l := range s.Links {
			if sc, ok := l.(trace.SpanContext); ok {
				opts = append(opts, trace.WithLinks(trace.Link{SpanContext: sc}))
			}
		}
		if len(s.Links) > 0 {
			opts = append(opts, trace.WithNewRoot())
		}
		ctx, op.span = o.tracer.Start(ctx, name, opts...)
	}
	return context.WithValue(ctx, storeKey{}, op)
}

func (o *observer) storeEnd(ctx context.Context, s middleware.StoreInfo, err error) {
	op, ok := ctx.Value(storeKey{}).(*storeOperation)
	if !ok {
		return
	}
	attrs := storeAttributes(s)
	// The engine cancels a read that the backend's answer has made needless.
	failed := err != nil && ctx.Err() != context.Canceled
	if failed {
		attrs = append(attrs, semconv.ErrorType(err))
	}
	o.instruments.store.Record(ctx, time.Since(op.began).Seconds(), metric.WithAttributes(attrs...))
	if op.span != nil {
		if failed {
			markFailed(op.span, 0, err)
		}
		op.span.End()
	}
}

func storeAttributes(s middleware.StoreInfo) []attribute.KeyValue {
	system := s.System
	if system == "" {
		system = "other"
	}
	return []attribute.KeyValue{semconv.DBSystemNameKey.String(system), semconv.DBOperationName(s.Operation)}
}

// transition needs a span of its own for the event: a change belongs to no one
// call, and one that is made by hand to none.
func (o *observer) transition(method string, t breaker.Transition) {
	attrs := []attribute.KeyValue{keyMethod.String(method), keyState.String(t.To.String()), keyFrom.String(t.From.String())}
	at := trace.WithTimestamp(t.At)
	ctx, span := o.tracer.Start(context.Background(), "breaker "+method, at, trace.WithAttributes(attrs...))
	o.instruments.transitions.Add(ctx, 1, metric.WithAttributes(attrs...))

	attrs = append(attrs, keyManual.Bool(t.Manual))
	if t.Kind != "" {
		attrs = append(attrs, keyCause.String(t.Kind))
	}
	if t.OpenFor > 0 {
		attrs = append(attrs, keyOpenFor.Float64(t.OpenFor.Seconds()))
	}
	span.AddEvent("lastgood.breaker.transition", at, trace.WithAttributes(attrs...))
	span.End(at)
}
