package middleware_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

func accountIDs(n int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range n {
			if !yield(strconv.Itoa(i)) {
				return
			}
		}
	}
}

func (r *rig) warm(ctx context.Context, n int, b backend, opts middleware.WarmOptions) (middleware.WarmReport, error) {
	return middleware.Warm(ctx, r.cache, accountIDs(n), func(ctx context.Context, id string) error {
		_, _, err := r.accounts.Do(ctx, id, b)
		return err
	}, &opts)
}

func tallied(calls *atomic.Int64, then backend) backend {
	return func(ctx context.Context, id string) (Account, error) {
		calls.Add(1)
		return then(ctx, id)
	}
}

func wantWarmed(t *testing.T, got middleware.WarmReport, saved, fresh int, failures map[string]int) {
	t.Helper()
	failed := 0
	for _, n := range failures {
		failed += n
	}
	if failures == nil {
		failures = map[string]int{}
	}
	equal(t, "saved, fresh and failed", []int{got.Saved, got.Fresh, got.Failed}, []int{saved, fresh, failed})
	equal(t, "failures", got.Failures, failures)
}

func TestWarmUpFillsEveryKindOfMethodForAnotherInstance(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		warmer, users := newBranch(t, open(), patient), []string{"ann", "bob", "cy"}
		warm := func() middleware.WarmReport {
			return testrig.Must(middleware.Warm(t.Context(), warmer.cache, slices.Values(users), func(ctx context.Context, user string) error {
				for _, call := range warmer.callsUnder(ctx, user, func() error { return nil }) {
					call()
				}
				return nil
			}, &middleware.WarmOptions{Rate: 1000, SkipFresherThan: time.Hour}))
		}
		wantWarmed(t, warm(), 3, 0, nil)
		server := newBranch(t, open(), patient)
		for _, user := range users {
			server.wantServed(user, everyKind)
		}
		wantWarmed(t, warm(), 0, 3, nil)
	})
}

func TestWarmUpKeepsToItsRateAndConcurrency(t *testing.T) {
	for _, c := range []struct {
		opts middleware.WarmOptions
		keys int
		want time.Duration
		most int64
	}{
		{middleware.WarmOptions{}, 300, 30 * time.Second, 4},
		{middleware.WarmOptions{Rate: 0.5}, 100, 200 * time.Second, 4},
		{middleware.WarmOptions{Rate: 1000, Concurrency: 32}, 5000, 5 * time.Second, 32},
		{middleware.WarmOptions{Rate: 1000, Concurrency: 2}, 1000, 10 * time.Second, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, memstore.New(), middleware.Options{}, nil)
			var running atomic.Int64
			began := time.Now()
			report := testrig.Must(r.warm(t.Context(), c.keys, func(ctx context.Context, id string) (Account, error) {
				defer running.Add(-1)
				if n := running.Add(1); n > c.most {
					t.Errorf("%+v: %d calls at once", c.opts, n)
				}
				time.Sleep(20 * time.Millisecond)
				return answering(1)(ctx, id)
			}, c.opts))
			wantWarmed(t, report, c.keys, 0, nil)
			if took := time.Since(began); math.Abs(float64(took)/float64(c.want)-1) > 0.05 {
				t.Errorf("%+v: took %v, want %v", c.opts, took, c.want)
			}
		})
	}
}

func TestWarmUpIsForcedForItsOwnCallsOnly(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("0", 1)
		// Its failures are not hidden by a fallback, and do not trip the breaker.
		report := testrig.Must(r.warm(t.Context(), 20, failing(errDown), middleware.WarmOptions{}))
		wantWarmed(t, report, 0, 0, map[string]int{"outage": 20})
		equal(t, "state", r.stats().State, breaker.Closed)

		// It asks the backend in Reversed mode, while live calls do not.
		testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeReversed, time.Hour))
		time.AfterFunc(time.Second, func() {
			began := time.Now()
			for range 100 {
				if _, res, _ := r.accounts.Do(t.Context(), "0", answering(9)); res.Reason != middleware.ReasonReversed {
					t.Errorf("a live call got %+v", res)
				}
			}
			if time.Since(began) > 0 {
				t.Error("live calls waited for the warm-up's limit")
			}
		})
		wantWarmed(t, testrig.Must(r.warm(t.Context(), 20, answering(2), middleware.WarmOptions{})), 20, 0, nil)
		r.wantStored("0", 2)
	})
}

func TestWarmUpLeavesTheBackendAloneWhenAnOperatorSaysSo(t *testing.T) {
	for mode, kind := range map[middleware.Mode]string{middleware.ModeOpen: "open", middleware.ModeOff: "error"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, memstore.New(), middleware.Options{}, nil)
			// By then, several calls are waiting for their turn.
			time.AfterFunc(2500*time.Millisecond, func() { _ = r.cache.SetMode(t.Context(), "accounts", mode, time.Hour) })
			var calls atomic.Int64
			report := testrig.Must(r.warm(t.Context(), 10, tallied(&calls, answering(1)), middleware.WarmOptions{Rate: 1}))
			wantWarmed(t, report, 3, 0, map[string]int{kind: 7})
			equal(t, "backend calls", calls.Load(), 3)
		})
	}
}

func TestWarmUpSlowsDownWhileTheBackendSuffersAndThenRecovers(t *testing.T) {
	for name, trouble := range map[string]backend{"outage": failing(errDown), "throttled": throttled, "timeout": hanging} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, memstore.New(), middleware.Options{}, &middleware.MethodOptions{Timeout: 20 * time.Millisecond})
				var perTenSeconds [7]atomic.Int64
				began := time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 70*time.Second-time.Millisecond)
				defer cancel()
				report, err := r.warm(ctx, math.MaxInt, func(ctx context.Context, id string) (Account, error) {
					period := time.Since(began) / (10 * time.Second)
					if perTenSeconds[period].Add(1); period == 1 || period == 2 {
						return trouble(ctx, id)
					}
					return answering(1)(ctx, id)
				}, middleware.WarmOptions{Rate: 100})
				if !errors.Is(err, context.DeadlineExceeded) || report.Failures[name] == 0 {
					t.Fatalf("got %+v, %v", report, err)
				}
				for period, want := range map[int][2]int64{0: {950, 1050}, 1: {1, 60}, 2: {1, 15}, 6: {950, 1050}} {
					if n := perTenSeconds[period].Load(); n < want[0] || n > want[1] {
						t.Errorf("%d calls in period %d, want %d to %d", n, period, want[0], want[1])
					}
				}
			})
		})
	}
}

// The wait of an inner call would come out of the outer call's timeout.
func TestWarmUpOfNestedCallsKeepsTheRateWithoutTimingOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, memstore.New(), middleware.Options{}, nil)
		inner := testrig.Must(middleware.NewMethod[string, Account](r.cache, "inner", middleware.Shared(), nil))
		began := time.Now()
		report := testrig.Must(r.warm(t.Context(), 100, inner.Wrap(answering(1)), middleware.WarmOptions{Rate: 0.5}))
		wantWarmed(t, report, 100, 0, nil)
		if took := time.Since(began); took < 380*time.Second || took > 400*time.Second {
			t.Errorf("200 calls at 0.5 a second took %v", took)
		}
	})
}

func TestWarmUpWaitsForTheQueueInsteadOfDropping(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		r := newRig(t, mem, middleware.Options{QueueBytes: 32 << 10}, nil)
		testrig.Check(t, r.cache.Init(t.Context()))
		mem.Fail(errStore, memstore.Write)
		var calls atomic.Int64
		time.AfterFunc(time.Minute, func() {
			if _, _, err := r.accounts.Do(t.Context(), "live", answering(1)); err != nil || calls.Load() > 60 || r.cache.Stats().QueueBytes > 20<<10 {
				t.Errorf("%d calls were made with the store down, and left %+v: %v", calls.Load(), r.cache.Stats(), err)
			}
			mem.Slow(time.Second, memstore.Write)
		})
		wantWarmed(t, testrig.Must(r.warm(t.Context(), 1000, tallied(&calls, answering(1)), middleware.WarmOptions{Rate: 1000})), 1000, 0, nil)
		equal(t, "dropped", r.stats().Skipped, map[string]uint64{})
		equal(t, "answers in the store", mem.Mutations("accounts"), 1001)
	})
}

func TestWarmUpQueuesLittleWhenTheStoreIsSlowerThanItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		r := newRig(t, mem, middleware.Options{}, nil)
		mem.Slow(time.Second, memstore.Write)
		var most int64
		report := testrig.Must(r.warm(t.Context(), 20_000, answering(1), middleware.WarmOptions{
			Rate:     20_000,
			Progress: func(middleware.WarmReport) { most = max(most, r.cache.Stats().QueueBytes) },
		}))
		wantWarmed(t, report, 20_000, 0, nil)
		if most < 3<<20 || most > 5<<20 {
			t.Errorf("the queue reached %d bytes", most)
		}
	})
}

func TestWarmUpDoesNotPushLiveAnswersOutOfTheLRUTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		r := newRig(t, mem, middleware.Options{MemoryBytes: 8 << 10}, nil)
		r.save("live", 1)
		for range 2 { // the second reads every answer
			testrig.Must(r.warm(t.Context(), 500, answering(1), middleware.WarmOptions{Rate: 1000, SkipFresherThan: time.Hour}))
		}
		mem.Fail(errStore)
		r.wantStored("live", 1)
	})
}

func TestAnInterruptedWarmUpResumesCheaply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem, opts := memstore.New(), middleware.WarmOptions{SkipFresherThan: time.Hour}
		first := newRig(t, mem.Open(), middleware.Options{}, nil)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(89950*time.Millisecond, cancel)
		report, err := first.warm(ctx, 1000, answering(1), opts)
		if !errors.Is(err, context.Canceled) || report.Passes != 0 {
			t.Fatalf("got %+v, %v", report, err)
		}
		wantWarmed(t, report, 900, 0, nil)
		testrig.Check(t, first.cache.Close())

		second, began := newRig(t, mem.Open(), middleware.Options{}, nil), time.Now()
		wantWarmed(t, testrig.Must(second.warm(t.Context(), 1000, answering(1), opts)), 100, 900, nil)
		if took := time.Since(began); took > 11*time.Second {
			t.Errorf("the last 100 keys took %v", took)
		}
		time.Sleep(time.Hour)
		wantWarmed(t, testrig.Must(second.warm(t.Context(), 1000, answering(1), opts)), 1000, 0, nil)
	})
}

func TestWarmUpGoesRoundAndReportsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, memstore.New(), middleware.Options{}, nil)
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		var done []int
		report, err := r.warm(ctx, 100, answering(1), middleware.WarmOptions{
			Rate: 50, RepeatAfter: time.Minute,
			Progress: func(p middleware.WarmReport) { done = append(done, p.Done()) },
		})
		if !errors.Is(err, context.DeadlineExceeded) || report.Passes != 3 {
			t.Fatalf("got %+v, %v", report, err)
		}
		wantWarmed(t, report, 300, 0, nil)
		if !slices.IsSorted(done) || len(done) < 50 || len(done) > 70 || done[len(done)-1] != 300 {
			t.Errorf("progress over six seconds of work: %v", done)
		}
	})
}

func TestWarmUpSumsUpFailuresByKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
		type answer struct{ Callback func() }
		m := testrig.Must(middleware.NewMethod[string, answer](cache, "m", perUser, nil))
		errOwn := errors.New("cannot sign in")
		items := []string{"good", "gone", "gone", "rejected", "unstorable", "no user", "own error", "no call", "lost context"}
		report := testrig.Must(middleware.Warm(t.Context(), cache, slices.Values(items), func(ctx context.Context, item string) error {
			var value answer
			var failure error
			user := "ann"
			switch item {
			case "gone":
				failure = middleware.Gone(errNotFound)
			case "rejected":
				failure = statusError(400)
			case "unstorable":
				value.Callback = func() {}
			case "no user":
				user = ""
			case "own error":
				return errOwn
			case "no call":
				return nil
			case "lost context":
				ctx = t.Context()
			}
			_, _, err := m.Do(asUser(ctx, user), item, func(context.Context, string) (answer, error) { return value, failure })
			return err
		}, &middleware.WarmOptions{Concurrency: 1}))
		wantWarmed(t, report, 1, 0, map[string]int{"gone": 2, "rejected": 1, "bad_value": 1, "no_user": 1, "error": 3})
		wantError(t, report.Examples["gone"], errNotFound.Error())
		wantError(t, report.Examples["bad_value"], "Callback")
		wantError(t, report.Examples["error"], errOwn.Error())
		equal(t, "rate after real answers", report.Rate, 10)
	})
}

func TestAPanicInAWarmUpReachesItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, memstore.New(), middleware.Options{}, nil)
		_, err := r.warm(t.Context(), 100, func(context.Context, string) (Account, error) {
			runtime.Goexit()
			return Account{}, nil
		}, middleware.WarmOptions{})
		wantError(t, err, "exited its goroutine")

		defer func() { equal(t, "panic", recover(), "boom") }()
		_, _ = r.warm(t.Context(), 100, func(context.Context, string) (Account, error) { panic("boom") }, middleware.WarmOptions{})
	})
}

func TestWarmUpEndsWithItsCacheAndRefusesBadOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, memstore.New(), middleware.Options{}, nil)
		for want, opts := range map[string]middleware.WarmOptions{
			"Rate is -1": {Rate: -1}, "Rate is NaN": {Rate: math.NaN()}, "Rate is +Inf": {Rate: math.Inf(1)},
			"Concurrency is -1": {Concurrency: -1}, "Concurrency is 1000000000": {Concurrency: 1e9},
			"SkipFresherThan": {SkipFresherThan: -1}, "RepeatAfter": {RepeatAfter: -1},
		} {
			_, err := r.warm(t.Context(), 1, answering(1), opts)
			wantError(t, err, want)
		}
		_, err := middleware.Warm[int](t.Context(), r.cache, nil, nil, nil)
		wantError(t, err, "nil")

		time.AfterFunc(time.Second, func() { _ = r.cache.Close() })
		if _, err := r.warm(t.Context(), math.MaxInt, answering(1), middleware.WarmOptions{}); !errors.Is(err, middleware.ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}
