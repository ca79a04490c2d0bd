//go:build unix

package callbench

import (
	"context"
	"testing"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/bench/shapes"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

// eachStore runs bench with no LRU tier, so that every fallback reads the store.
func eachStore(b *testing.B, bench func(*testing.B, *middleware.Cache)) {
	run := func(name string, location func(testing.TB) string) {
		b.Run(name, func(b *testing.B) {
			cache := testrig.Must(middleware.New(teststore.Open(b, location(b)), nil))
			defer func() { testrig.Must(0, cache.Close()) }()
			bench(b, cache)
		})
	}
	run("sqlite", teststore.SQLite)
	run("cassandra", teststore.Cassandra)
}

// warmed gives the server's compiler two seconds of call before it is timed.
func warmed(b *testing.B, name string, call func(i int)) {
	for i, start := 0, time.Now(); time.Since(start) < 2*time.Second; i++ {
		call(i)
	}
	b.Run(name, func(b *testing.B) { serial.run(b, func(_ context.Context, i int) { call(i) }, func() {}) })
}

func BenchmarkBatch(b *testing.B) {
	eachStore(b, func(b *testing.B, cache *middleware.Cache) {
		const stored = 10_000
		ctx := b.Context()
		batch := testrig.Must(middleware.NewBatch[int, shapes.Offer](cache, "batch", middleware.Shared(), nil))
		single := testrig.Must(middleware.NewMethod[int, shapes.Offer](cache, "single", middleware.Shared(), nil))
		getOne := single.Wrap(func(_ context.Context, id int) (shapes.Offer, error) { return small(int64(id)), nil })
		getMany := batch.Wrap(func(_ context.Context, ids []int) (map[int]shapes.Offer, error) {
			found := map[int]shapes.Offer{}
			for _, id := range ids {
				found[id] = small(int64(id))
			}
			return found, nil
		})
		ids := make([]int, stored)
		for id := range ids {
			ids[id] = id
			testrig.Must(getOne(ctx, id))
		}
		testrig.Must(getMany(ctx, ids))
		testrig.Must(0, cache.Flush(ctx))
		testrig.Must(0, batch.Breaker().Set(breaker.Open))
		testrig.Must(0, single.Breaker().Set(breaker.Open))

		hundred := func(i int) []int { return ids[i*100%stored:][:100] }
		warmed(b, "lastgood", func(i int) { testrig.Must(getMany(ctx, hundred(i))) })
		warmed(b, "singles", func(i int) {
			for _, id := range hundred(i) {
				testrig.Must(getOne(ctx, id))
			}
		})
	})
}

func BenchmarkInterval(b *testing.B) {
	eachStore(b, func(b *testing.B, cache *middleware.Cache) {
		ctx := b.Context()
		day := func(n int) time.Time { return time.Date(2010, 1, 1+n, 0, 0, 0, 0, time.UTC) }
		history := testrig.Must(middleware.NewInterval[int](cache, "history", middleware.Shared(), func(o shapes.Operation) time.Time { return o.At }, nil))
		list := history.Wrap(func(_ context.Context, _ int, from, to time.Time) (items []shapes.Operation, _ error) {
			for o := shapes.Large.Operations[0]; from.Before(to); from = from.Add(5 * time.Hour) {
				o.At = from
				items = append(items, o)
			}
			return items, nil
		})
		for _, days := range []int{3650, 30} {
			testrig.Must(list(ctx, days, day(0), day(days)))
		}
		testrig.Must(0, cache.Flush(ctx))
		testrig.Must(0, history.Breaker().Set(breaker.Open))

		oneDayOf := func(days int) func(int) {
			return func(i int) { testrig.Must(list(ctx, days, day(i*7%days), day(i*7%days+1))) }
		}
		warmed(b, "lastgood", oneDayOf(3650))
		warmed(b, "month", oneDayOf(30))
	})
}
