//go:build unix

package callbench

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	failsafebreaker "github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/go-kit/kit/circuitbreaker"
	kit "github.com/go-kit/kit/endpoint"
	json "github.com/goccy/go-json"
	lru "github.com/hashicorp/golang-lru/v2"
	gobreaker1 "github.com/sony/gobreaker"
	"github.com/sony/gobreaker/v2"

	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

const (
	limit       = 5 * time.Second
	memoryBytes = 64 << 20
	lruEntries  = 1 << 16 // of 1 KB, about as many bytes
)

type key struct {
	Customer string
	Number   int
}

type backend[V any] = func(context.Context, key) (V, error)

// A stack wraps a backend, and returns a func that waits for its writes.
type stack[V any] struct {
	name string
	wrap func(*testing.B, backend[V]) (backend[V], func())
}

func newCache(tb testing.TB, opts *middleware.Options) *middleware.Cache {
	cache := testrig.Must(middleware.New(testrig.Must(sqlite.Open(filepath.Join(tb.TempDir(), "bench.db"), nil)), opts))
	tb.Cleanup(func() { testrig.Must(0, cache.Close()) })
	return cache
}

// newMethod also reports the share of answers that the queue had no room for.
func newMethod[V any](b *testing.B, memory int64) (m *middleware.Method[key, V], flush func()) {
	cache := newCache(b, &middleware.Options{MemoryBytes: memory, Logger: quiet})
	m = testrig.Must(middleware.NewMethod[key, V](cache, "bench", middleware.Shared(), nil))
	testrig.Must(0, cache.Init(b.Context()))
	return m, func() {
		testrig.Must(0, cache.Flush(b.Context()))
		s := cache.Stats().Methods["bench"]
		b.ReportMetric(float64(s.Skipped["queue_full"])/float64(max(1, s.Backend)), "dropped")
	}
}

func lastgood[V any](memory int64) stack[V] {
	return stack[V]{"lastgood", func(b *testing.B, next backend[V]) (backend[V], func()) {
		m, flush := newMethod[V](b, memory)
		return m.Wrap(next), flush
	}}
}

// failsafeStack keeps no answers: its fallback is a constant.
func failsafeStack[V any]() stack[V] {
	return stack[V]{"failsafe", func(_ *testing.B, next backend[V]) (backend[V], func()) {
		var none V
		executor := failsafe.With[V](fallback.NewWithResult(none), failsafebreaker.NewWithDefaults[V](), timeout.New[V](limit))
		return func(ctx context.Context, k key) (V, error) {
			return executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[V]) (V, error) { return next(e.Context(), k) })
		}, func() {}
	}}
}

// byHand is gobreaker, a timeout, golang-lru and goccy/go-json.
func byHand[V any]() stack[V] {
	return stack[V]{"stack", func(_ *testing.B, next backend[V]) (backend[V], func()) {
		cb, next := gobreaker.NewCircuitBreaker[V](gobreaker.Settings{}), timed(next)
		return remembered(func(ctx context.Context, k key) (V, error) {
			return cb.Execute(func() (V, error) { return next(ctx, k) })
		}), func() {}
	}}
}

func timed[V any](next backend[V]) backend[V] {
	return func(ctx context.Context, k key) (V, error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return next(ctx, k)
	}
}

func remembered[V any](next backend[V]) backend[V] {
	last := testrig.Must(lru.New[key, []byte](lruEntries))
	return func(ctx context.Context, k key) (V, error) {
		v, err := next(ctx, k)
		if err == nil {
			last.Add(k, testrig.Must(json.Marshal(&v)))
			return v, nil
		}
		data, ok := last.Get(k)
		if !ok {
			return v, err
		}
		err = json.Unmarshal(data, &v)
		return v, err
	}
}

// through puts a typed func behind a go-kit middleware.
func through[V any](mw kit.Middleware, next backend[V]) backend[V] {
	e := mw(func(ctx context.Context, request any) (any, error) { return next(ctx, request.(key)) })
	return func(ctx context.Context, k key) (V, error) {
		response, err := e(ctx, k)
		v, _ := response.(V)
		return v, err
	}
}

func kitStacks[V any]() []stack[V] {
	return []stack[V]{{"lastgood", func(b *testing.B, next backend[V]) (backend[V], func()) {
		m, flush := newMethod[V](b, memoryBytes)
		return through(endpoint.Middleware(m), next), flush
	}}, {"stack", func(_ *testing.B, next backend[V]) (backend[V], func()) {
		return remembered(through(circuitbreaker.Gobreaker(gobreaker1.NewCircuitBreaker(gobreaker1.Settings{})), timed(next))), func() {}
	}}}
}
