//go:build unix

package callbench

import (
	"context"
	"testing"

	"github.com/lastgood/lastgood/internal/bench/shapes"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

type sourceFunc[V any] backend[V]

func (f sourceFunc[V]) Get(ctx context.Context, customer string, number int) (V, error) {
	return f(ctx, key{customer, number})
}

func generated[V any]() stack[V] {
	return stack[V]{"lastgood", func(b *testing.B, next backend[V]) (backend[V], func()) {
		cache := newCache(b, &middleware.Options{MemoryBytes: memoryBytes, Logger: quiet})
		wrapped := testrig.Must(newFallbackSource[V](cache, sourceFunc[V](next), nil))
		testrig.Check(b, cache.Init(b.Context()))
		call := func(ctx context.Context, k key) (V, error) { return wrapped.Get(ctx, k.Customer, k.Number) }
		return call, func() { testrig.Check(b, cache.Flush(b.Context())) }
	}}
}

func raceGenerated(b *testing.B, loads []load) {
	race(b, "small", loads, small, generated[shapes.Offer](), byHand[shapes.Offer]())
	race(b, "1KB", loads, medium, generated[shapes.Account](), byHand[shapes.Account]())
	race(b, "100KB", loads, large, generated[shapes.Statement](), byHand[shapes.Statement]())
}

func BenchmarkGeneratedUp(b *testing.B)   { raceGenerated(b, healthy[:2]) }
func BenchmarkGeneratedDown(b *testing.B) { raceGenerated(b, outage[:1]) }
