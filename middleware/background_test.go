package middleware_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func counted(n *atomic.Int32, b backend) backend {
	return func(ctx context.Context, id string) (Account, error) {
		n.Add(1)
		return b(ctx, id)
	}
}

// crowd makes ten calls at once. The first is cancelled while all are waiting,
// and must return at that moment; the others must get balance.
func (r *rig) crowd(b backend, balance int64) {
	ctx, cancel := context.WithCancel(r.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		start := time.Now()
		if _, res, err := r.accounts.Do(ctx, "k", b); err == nil || res.Reason != middleware.ReasonCanceled || time.Since(start) > 0 {
			r.Errorf("the first caller got %+v, %v after %v", res, err, time.Since(start))
		}
	})
	synctest.Wait()
	for range 9 {
		wg.Go(func() {
			got, _, err := r.accounts.Do(r.Context(), "k", b)
			if err != nil || got.Balance != balance || got.Tags[0] != "a" {
				r.Errorf("got %+v, %v", got, err)
				return
			}
			got.Tags[0] = "mine"
		})
	}
	synctest.Wait()
	cancel()
	wg.Wait()
}

func TestCallersShareOneStoreReadThatOutlivesTheFirst(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		opts.ReadinessSamples = -1
		r := newRig(t, mem.Open(), opts, nil)
		r.save("k", 1)
		testrig.Check(t, r.cache.Close())
		r = newRig(t, mem.Open(), opts, nil)
		testrig.Check(t, r.cache.Init(t.Context()))
		mem.Slow(500*time.Millisecond, memstore.Get)
		before := mem.Calls(memstore.Get)
		r.crowd(throttled, 1)
		equal(t, "reads", mem.Calls(memstore.Get)-before, 1)
	})
}

func TestCallersShareOneReversedMissThatOutlivesTheFirst(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
		var calls atomic.Int32
		r.crowd(counted(&calls, taking(time.Second, answering(3))), 3)
		equal(t, "backend calls", calls.Load(), 1)
	})
}

func TestSharedWorkThatDiesReleasesEveryWaiter(t *testing.T) {
	for name, die := range map[string]func(){"panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		t.Run("backend "+name, func(t *testing.T) {
			eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
				r := newRig(t, mem, opts, nil)
				testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
				var calls, answered atomic.Int32
				b := taking(time.Second, func(ctx context.Context, id string) (Account, error) {
					if calls.Add(1) == 1 {
						die()
					}
					return answering(1)(ctx, id)
				})
				var wg sync.WaitGroup
				for range 10 {
					wg.Go(func() {
						defer func() { _ = recover() }()
						if got, _, err := r.accounts.Do(t.Context(), "k", b); err == nil && got.Balance != 1 {
							t.Errorf("got %+v and no error", got)
						} else if err == nil {
							answered.Add(1)
						}
					})
				}
				wg.Wait()
				equal(t, "answered", answered.Load(), 9)
			})
		})
		t.Run("store "+name, func(t *testing.T) {
			eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
				opts.ReadinessSamples = -1
				r := newRig(t, onGet{mem, "accounts", func() { time.Sleep(time.Millisecond); die() }}, opts, nil)
				start := time.Now()
				var wg sync.WaitGroup
				for range 10 {
					wg.Go(func() { r.wantNothing("k") })
				}
				wg.Wait()
				equal(t, "waited", time.Since(start), time.Millisecond)
				equal(t, "unusable", r.stats().Unusable, map[string]uint64{"store_error": 10})
			})
		})
	}
}

func TestReversedServesFirstAndRefreshesBehind(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, &middleware.MethodOptions{RefreshAfter: time.Minute})
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
		r.save("k", 1)
		var calls atomic.Int32
		get := func(want int64) {
			t.Helper()
			got, res, err := r.accounts.Do(t.Context(), "k", counted(&calls, taking(time.Second, answering(2))))
			if err != nil || got.Balance != want || res.Reason != middleware.ReasonReversed || res.Cause != nil {
				t.Fatalf("got %+v, %+v, %v", got, res, err)
			}
		}
		get(1)
		time.Sleep(2 * time.Minute)
		equal(t, "calls while young", calls.Load(), 0)
		get(1)
		get(1)
		time.Sleep(2 * time.Second)
		get(2)
		equal(t, "refreshes", calls.Load(), 1)

		for range 5 {
			_, _, _ = r.accounts.Do(t.Context(), "miss", failing(errDown))
		}
		if _, _, err := r.accounts.Do(t.Context(), "miss", answering(1)); !errors.Is(err, breaker.ErrOpen) {
			t.Fatalf("a miss must stay behind the circuit, got %v", err)
		}
	})
}

func TestReversedWaitsForASlowStoreOnceTheBackendHasFailed(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem.Open(), opts, nil)
		r.save("k", 1)
		r.flush()
		r = newRig(t, mem.Open(), opts, nil)
		testrig.Check(t, r.cache.Init(t.Context()))
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Reversed))
		before := time.Now()
		r.wantNothing("never saved")
		equal(t, "wait on a quick store", time.Since(before), 0)
		mem.Slow(1500*time.Millisecond, memstore.Get)
		r.wantStored("k", 1)
	})
}

func TestForcedSavesButNeverServesOrTrips(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Forced))
		r.save("k", 1)
		for range 50 {
			_, _, err := r.accounts.Do(t.Context(), "k", failing(errDown))
			wantError(t, err, errDown.Error())
		}
		testrig.Check(t, r.accounts.Breaker().Set(breaker.Closed))
		r.wantStored("k", 1)
	})
}

func TestSoftTimeout(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, &middleware.MethodOptions{SoftTimeout: 100 * time.Millisecond})
		slow := func(id string, balance int64) (int64, middleware.Reason, time.Duration) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			start := time.Now()
			got, res, err := r.accounts.Do(ctx, id, taking(time.Second, answering(balance)))
			testrig.Check(t, err)
			return got.Balance, res.Reason, time.Since(start)
		}
		if got, reason, took := slow("k", 1); got != 1 || reason != 0 || took != time.Second {
			t.Fatalf("with nothing stored: %d, %v, %v", got, reason, took)
		}
		if got, reason, took := slow("k", 2); got != 1 || reason != middleware.ReasonSlow || took != 100*time.Millisecond {
			t.Fatalf("with an answer stored: %d, %v, %v", got, reason, took)
		}
		time.Sleep(time.Second)
		r.wantStored("k", 2)

		mem.Hang()
		if got, _, took := slow("new", 3); got != 3 || took != time.Second {
			t.Fatalf("a hung store delayed a good call: %d, %v", got, took)
		}
		mem.Heal()
	})
}

func TestKeyChangedUnderALateCallIsNotSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
		m := testrig.Must(middleware.NewMethod[[]string, string](cache, "late", middleware.Shared(), &middleware.MethodOptions{SoftTimeout: time.Millisecond}))
		release := make(chan struct{})
		testrig.Must(m.Wrap(func(context.Context, []string) (string, error) { return "alice's", nil })(t.Context(), []string{"alice"}))
		key := []string{"alice"}
		testrig.Must(m.Wrap(func(_ context.Context, key []string) (string, error) {
			<-release
			return key[0] + "'s", nil
		})(t.Context(), key))
		key[0] = "bob"
		close(release)
		synctest.Wait()
		got := testrig.Must(m.Wrap(func(context.Context, []string) (string, error) { return "", errDown })(t.Context(), []string{"alice"}))
		equal(t, "fallback", got, "alice's")
	})
}
