package middleware_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestWithMaxAge(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		served := func(ctx context.Context, b backend) bool {
			_, res, _ := r.accounts.Do(ctx, "k", b)
			return res.Origin == middleware.Fallback
		}
		limit := func(d time.Duration) context.Context { return middleware.WithMaxAge(t.Context(), d) }
		r.save("k", 1)
		equal(t, "zero, at age zero", served(limit(0), throttled), false)
		time.Sleep(time.Minute)
		equal(t, "old enough", served(limit(time.Minute), throttled), true)
		equal(t, "too old", served(limit(time.Minute-time.Second), throttled), false)
		equal(t, "loosened", served(middleware.WithMaxAge(limit(time.Second), time.Hour), throttled), false)
		equal(t, "a slow backend is waited for", served(limit(0), taking(7*time.Second, answering(2))), false)
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
		equal(t, "reversed", served(limit(0), answering(3)), false)
		r.wantStored("k", 3)
	})
}

func TestWithMaxAgeJudgesEachItemOfABatch(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		cache, _ := testrig.NewCache(t, mem, opts)
		b := testrig.Must(middleware.NewBatch[int, int](cache, "items", middleware.Shared(), nil))
		for id := range 2 {
			time.Sleep(time.Hour)
			testrig.Must(b.Wrap(func(context.Context, []int) (map[int]int, error) { return map[int]int{id: 7}, nil })(t.Context(), []int{id}))
		}
		down := b.Wrap(func(context.Context, []int) (map[int]int, error) { return nil, errDown })
		got, err := down(middleware.WithMaxAge(t.Context(), time.Minute), []int{0, 1})
		equal(t, "items", got, map[int]int{1: 7})
		wantError(t, err, "1 of the batch's ids")

		got, err = down(t.Context(), nil)
		testrig.Check(t, err)
		equal(t, "an empty batch", got, map[int]int{})
	})
}

func TestPeek(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		wantErr := func(id string, want error) {
			t.Helper()
			if got, _, err := r.accounts.Peek(t.Context(), id); !errors.Is(err, want) || got.ID != "" {
				t.Fatalf("got %+v, %v; want %v", got, err, want)
			}
		}
		r.save("k", 1)
		time.Sleep(time.Minute)
		wantErr("other", middleware.ErrNotStored)
		got, res, err := r.accounts.Peek(t.Context(), "k")
		if err != nil || got.Balance != 1 || res.Origin != middleware.Fallback || res.Age != time.Minute {
			t.Fatalf("got %+v, %+v, %v", got, res, err)
		}
		equal(t, "calls counted", r.stats().Fallback+r.stats().Unanswered, 0)
		testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeOff, time.Hour))
		wantErr("k", middleware.ErrNotStored)
		testrig.Check(t, r.cache.Close())
		wantErr("k", middleware.ErrClosed)
	})
}

func TestTrackerListsEachFallback(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		history := testrig.Must(middleware.NewInterval[string](r.cache, "history", middleware.Shared(), Operation.Time, nil))
		saved := time.Now()
		from, to := saved.Add(-day), saved.Add(day)
		list := func(ctx context.Context, err error) {
			testrig.Must(history.Wrap(func(context.Context, string, time.Time, time.Time) ([]Operation, error) { return nil, err })(ctx, "k", from, to))
		}
		list(t.Context(), nil)
		r.save("k", 1)
		time.Sleep(time.Minute)

		ctx, tracker := middleware.Track(t.Context())
		testrig.Must(r.accounts.Wrap(throttled)(ctx, "k"))
		list(ctx, errDown)
		equal(t, "fallbacks", tracker.Fallbacks(), []middleware.FallbackInfo{
			{Method: "accounts", Age: time.Minute, Reason: middleware.ReasonThrottled},
			{Method: "history", Age: time.Minute, Reason: middleware.ReasonOutage, Through: saved},
		})
		for range 2000 {
			testrig.Must(r.accounts.Wrap(throttled)(ctx, "k"))
		}
		equal(t, "length", len(tracker.Fallbacks()), 1024)
	})
}

func TestPerUserKey(t *testing.T) {
	type order struct{ Buyer, ID string }
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		cache, _ := testrig.NewCache(t, mem, opts)
		scope := middleware.PerUserKey(func(o order) string { return o.Buyer })
		_, err := middleware.NewMethod[string, int](cache, "wrong", scope, nil)
		wantError(t, err, "PerUserKey", "func(string) string")

		m := testrig.Must(middleware.NewMethod[order, int](cache, "orders", scope, nil))
		stored := func() (buyers []string) {
			for _, buyer := range []string{"", "alice", "bob", "carol"} {
				if _, _, err := m.Peek(t.Context(), order{buyer, "1"}); err == nil {
					buyers = append(buyers, buyer)
				}
			}
			return buyers
		}
		for _, buyer := range []string{"", "alice", "bob", "carol"} {
			testrig.Must(m.Wrap(func(context.Context, order) (int, error) { return 1, nil })(t.Context(), order{buyer, "1"}))
		}
		equal(t, "stored", stored(), []string{"alice", "bob", "carol"})
		testrig.Check(t, cache.EraseUser(t.Context(), "alice"))
		testrig.Check(t, m.ForgetUser(middleware.AsUser(t.Context(), "bob")))
		equal(t, "left", stored(), []string{"carol"})
	})
}
