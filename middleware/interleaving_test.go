package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// These are the shortest forms of orderings that internal/testing/simulation reaches at random.

func TestAgeIncludesTheWaitForAHungStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		mem.Hang()
		r := newRig(t, mem, middleware.Options{}, nil)
		began := time.Now()
		r.save("a", 1)
		equal(t, "age", r.wantStored("a", 1).Age, time.Since(began))
	})
}

func TestACallerInAHurryIsNotServedWhatAnotherInstanceDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		r, other := newRig(t, mem.Open(), middleware.Options{MemoryBytes: 1 << 20}, nil), newRig(t, mem.Open(), middleware.Options{}, nil)
		r.save("a", 1)
		r.flush()
		time.Sleep(time.Second)
		testrig.Check(t, other.accounts.Forget(t.Context(), "a"))
		time.Sleep(time.Minute)

		mem.Slow(5 * time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, res, _ := r.accounts.Do(ctx, "a", hanging)
		equal(t, "origin", res.Origin, middleware.None)
	})
}

func TestAPartialBatchKeepsItsFreshItemsWhenTheyCannotBeSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{QueueBytes: 1 << 10})
		batch := testrig.Must(middleware.NewBatch[string, string](cache, "names", middleware.Shared(), nil))
		ask := func(items map[string]string, err error) map[string]string {
			got, _, err := batch.Do(t.Context(), []string{"a", "b"}, func(context.Context, []string) (map[string]string, error) { return items, err })
			testrig.Check(t, errors.Join(err, cache.Flush(t.Context())))
			return got
		}
		ask(map[string]string{"a": "old", "b": "old"}, nil)
		tooLarge := fmt.Sprintf("%2000s", "new")
		equal(t, "items", ask(map[string]string{"a": tooLarge}, middleware.Partial(errDown)), map[string]string{"a": tooLarge, "b": "old"})
	})
}

func TestAnInstanceThatStartsLateDoesNotEraseWhatCameAfterAnErasure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem, ctx := memstore.New(), asUser(t.Context(), "ann")
		from := time.Now().Add(-time.Hour)
		start := func(s *memstore.Store) (*middleware.Cache, func(error) error) {
			cache, _ := testrig.NewCache(t, s, middleware.Options{})
			history := testrig.Must(middleware.NewInterval[string](cache, "history", perUser, func(at time.Time) time.Time { return at }, nil))
			return cache, func(failure error) error {
				_, _, err := history.Do(ctx, "a", from, from.Add(time.Minute), func(context.Context, string, time.Time, time.Time) ([]time.Time, error) {
					return []time.Time{from}, failure
				})
				return err
			}
		}
		late, _ := start(mem.Open())
		cache, ask := start(mem.Open())
		time.Sleep(time.Second)
		testrig.Check(t, errors.Join(cache.EraseUser(ctx, "ann"), ask(nil), cache.Flush(ctx)))
		time.Sleep(time.Second)
		testrig.Check(t, late.Init(ctx))
		testrig.Check(t, ask(errDown))
	})
}

func TestFlushEndsWhileChangedAnswersOutrunTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		r := newRig(t, mem, middleware.Options{ReadinessSamples: -1}, nil)
		r.save("unchanged", 1)
		r.flush()
		mem.Slow(time.Second, memstore.Write)
		r.save("unchanged", 1)

		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		flushed := make(chan error, 1)
		for id := 0; len(flushed) == 0; id++ {
			r.save(fmt.Sprint(id), 1)
			if id == 3000 {
				go func() { flushed <- r.cache.Flush(ctx) }()
			}
			if id%1500 == 0 {
				time.Sleep(time.Second)
			}
		}
		testrig.Check(t, <-flushed)
	})
}

func TestFlushAfterALossyCloseFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		mem.Fail(errStore)
		r := newRig(t, mem, middleware.Options{}, nil)
		r.save("a", 1)
		wantError(t, r.cache.Close(), "lost 1 answers")
		if err := r.cache.Flush(t.Context()); !errors.Is(err, middleware.ErrClosed) {
			t.Fatalf("got %v, want ErrClosed", err)
		}
	})
}

func TestALostDeleteHidesItsKeyAndOnlyInAFloodOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		writer := newRig(t, mem.Open(), middleware.Options{}, nil)
		const kept = 50
		for id := range kept + 1 {
			writer.save(fmt.Sprint(id), 1)
		}
		writer.flush()
		time.Sleep(time.Second)

		mem.Fail(errStore, memstore.Write)
		r := newRig(t, mem.Open(), middleware.Options{QueueBytes: 1 << 10, ReadinessSamples: -1}, nil)
		gone := func(from, to int) {
			for id := to - 1; id >= from; id-- {
				_, _, _ = r.accounts.Do(t.Context(), fmt.Sprint(id), failing(middleware.Gone(errNotFound)))
			}
		}
		gone(kept, 5000)
		r.wantNothing(fmt.Sprint(kept))
		for id := range kept {
			r.wantStored(fmt.Sprint(id), 1)
		}
		gone(5000, 30_000)
		r.wantNothing(fmt.Sprint(kept))
	})
}
