package middleware_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// The tests in this file check that one call does not spoil another.

func TestOtherKeysDeletesDoNotCostAFallback(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("k", 1)
		r.flush()
		time.Sleep(time.Hour)
		mem.Slow(20*time.Millisecond, memstore.Get)
		time.AfterFunc(200*time.Millisecond, func() { _ = r.accounts.Forget(t.Context(), "another") })
		if res, _, err := r.within(250*time.Millisecond, "k", hanging); err != nil {
			t.Fatalf("got %+v, %v", res, err)
		}
	})
}

func TestAnswersThatNeedNoBackendDoNotMakeAnOutageABrokenKey(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		inner := testrig.Must(middleware.NewMethod[string, Account](r.cache, "inner", middleware.Shared(), nil))
		testrig.Must(inner.Wrap(answering(1))(t.Context(), "other"))
		for name, other := range map[string]backend{
			"a failed validation":   failing(middleware.Rejected(errors.New("the id is too short"))),
			"an inner one's answer": inner.Wrap(throttled),
		} {
			r.save(name, 1)
			time.Sleep(time.Hour)
			for i := range 20 {
				if _, res, err := r.accounts.Do(t.Context(), name, failing(errDown)); err != nil {
					t.Errorf("beside %s, call %d got %+v, %v", name, i, res, err)
					break
				}
				_, _, _ = r.accounts.Do(t.Context(), "other", other)
			}
		}
	})
}

func TestAnEmptyBatchSaysNothingOfTheBackend(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		cache, _ := testrig.NewCache(t, mem, opts)
		p := newPrices(t, cache)
		p.ask([]int{1}, byID{1: "a"}, nil, byID{1: "a"})
		for range 20 {
			p.ask([]int{1}, nil, errDown, byID{1: "a"})
			p.ask(nil, byID{}, nil, byID{})
		}
		equal(t, "state", p.Breaker().State(), breaker.Open)
	})
}

func TestAnIDWithNoKeyLeavesTheRestOfItsBatchProtected(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		cache, _ := testrig.NewCache(t, mem, opts)
		owner := middleware.PerUserKey(func(id int) string { return map[int]string{1: "alice", 2: "bob"}[id] })
		p := prices{t, testrig.Must(middleware.NewBatch[int, string](cache, "prices", owner, nil))}
		p.ask([]int{1, 2}, byID{1: "a", 2: "b"}, nil, byID{1: "a", 2: "b"})
		p.ask([]int{0, 1, 2}, byID{0: "x", 1: "A"}, nil, byID{0: "x", 1: "A"})
		p.ask([]int{1, 2}, nil, statusError(429), byID{1: "A"}, 2)
		p.ask([]int{0, 1}, nil, statusError(429), byID{1: "A"}, 0)
		p.ask([]int{0, 1}, byID{0: "y"}, middleware.Partial(statusError(429)), byID{0: "y", 1: "A"})
		p.ask([]int{0, 1}, nil, statusError(403), nil)
		p.ask([]int{1}, nil, statusError(429), nil, 1)
		equal(t, "skipped", cache.Stats().Methods["prices"].Skipped[middleware.SkipNoUser], 2)
	})
}

func TestABatchStillDeletesWhileItIsOff(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		cache, _ := testrig.NewCache(t, mem, opts)
		p := newPrices(t, cache)
		p.ask([]int{1, 2}, byID{1: "a", 2: "b"}, nil, byID{1: "a", 2: "b"})
		testrig.Check(t, cache.SetMode(t.Context(), "prices", middleware.ModeOff, time.Minute))
		p.ask([]int{1, 2}, byID{1: "A"}, nil, byID{1: "A"})
		time.Sleep(time.Hour)
		p.ask([]int{1, 2}, nil, statusError(429), byID{1: "a"}, 2)
	})
}

func TestAMissInTheBackgroundKeepsAllOfItsCallersTime(t *testing.T) {
	for state, method := range map[breaker.State]*middleware.MethodOptions{breaker.Closed: {SoftTimeout: time.Second}, breaker.Reversed: nil} {
		eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
			r := newRig(t, mem, opts, method)
			testrig.Check(t, r.accounts.Breaker().Set(state))
			if res, took, err := r.within(5*time.Minute, "report", taking(2*time.Minute, answering(1))); err != nil {
				t.Errorf("%v: got %+v, %v after %v", state, res, err, took)
			}
		})
	}
}

func TestHasteIsNoOutageWhileTheCircuitIsOpenForAnotherKey(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("k", 1)
		r.save("bad", 1)
		for range 5 {
			_, _, _ = r.accounts.Do(t.Context(), "bad", failing(statusError(500)))
		}
		if res, _, err := r.within(-time.Second, "k", failing(statusError(403))); err == nil {
			t.Errorf("got %+v", res)
		}
	})
}

func TestAnInnerOpenCircuitIsNoBrokenKey(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("k", 1)
		for range 20 {
			testrig.Must(r.accounts.Wrap(failing(&breaker.OpenError{}))(t.Context(), "k"))
			r.save("other", 1)
		}
	})
}

func TestAStreamFromTheBackgroundIsNotKeptByALongLivedContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
		opts := &middleware.MethodOptions{SoftTimeout: time.Second}
		m := testrig.Must(middleware.NewMethod[string, download](cache, "download", middleware.Shared(), opts))
		var first weak.Pointer[Account]
		for i := range 1000 {
			held := &Account{}
			if i == 0 {
				first = weak.Make(held)
			}
			testrig.Must(m.Wrap(func(ctx context.Context, _ string) (download, error) {
				return download{Body: liveReader{ctx}}, nil
			})(context.WithValue(t.Context(), userKey{}, held), "k"))
			if i%100 == 0 {
				synctest.Wait()
				runtime.GC()
			}
		}
		if first.Value() != nil {
			t.Error("the first call's context is still in use")
		}
	})
}

func TestABatchThatOutlastsItsCallerReturnsWhatIsStillStored(t *testing.T) {
	for state, method := range map[breaker.State]*middleware.MethodOptions{breaker.Closed: {SoftTimeout: time.Second}, breaker.Reversed: nil} {
		eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
			cache, _ := testrig.NewCache(t, mem, opts)
			p := prices{t, testrig.Must(middleware.NewBatch[int, string](cache, "prices", perUser, method))}
			p.ask([]int{1}, byID{1: "a"}, nil, byID{1: "a"})
			testrig.Check(t, p.Breaker().Set(state))
			user := asUser(t.Context(), "u")
			ask := func(ids ...int) byID {
				ctx, cancel := context.WithTimeout(user, 3*time.Second)
				defer cancel()
				got, _, _ := p.Do(ctx, ids, func(ctx context.Context, _ []int) (byID, error) {
					<-ctx.Done()
					return nil, ctx.Err()
				})
				return got
			}
			equal(t, state.String(), ask(1, 2), byID{1: "a"})
			equal(t, state.String()+", again", ask(1, 2), byID{1: "a"})
			time.AfterFunc(2*time.Second, func() { _ = p.Forget(user, 1) })
			equal(t, state.String()+", forgotten meanwhile", ask(1, 3), nil)
			time.Sleep(time.Minute)
		})
	}
}

func TestARefreshHonoursRetryAfter(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, &middleware.MethodOptions{RefreshAfter: time.Millisecond})
		r.save("k", 1)
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
		var asked atomic.Int32
		for range 50 {
			time.Sleep(time.Second)
			testrig.Must(r.accounts.Wrap(func(context.Context, string) (Account, error) {
				asked.Add(1)
				return Account{}, middleware.Throttled(errDown, time.Minute)
			})(t.Context(), "k"))
		}
		equal(t, "asked", asked.Load(), 1)
	})
}

func TestAnAdaptersPeekIsTracked(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("k", 1)
		time.Sleep(time.Hour)
		ctx, tracker := middleware.Track(t.Context())
		_, _, err := middleware.NewAdapter(r.accounts).Peek(ctx, &middleware.Request[string]{Key: "k"})
		testrig.Check(t, err)
		equal(t, "age", tracker.Age().Round(time.Minute), time.Hour)
	})
}
