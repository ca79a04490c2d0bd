package middleware_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// everyStore runs test on the memory store under fake time, and on the real
// stores. open gives each instance a handle of its own.
func everyStore(t *testing.T, test func(t *testing.T, open func() store.Store)) {
	t.Parallel() // most of the time goes in waiting for Cassandra's schema changes
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			mem := memstore.New()
			test(t, func() store.Store { return mem.Open() })
		})
	})
	teststore.Each(t, func(t *testing.T, location string) {
		test(t, func() store.Store { return teststore.Open(t, location) })
	})
}

// patient keeps a busy machine from turning a read into a miss.
var patient = middleware.Options{ReadTimeout: time.Minute, PollInterval: 100 * time.Millisecond}

// awaitPoll waits for what an instance learns in the background.
func awaitPoll(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatalf("never saw that %s", what)
		}
	}
}

// operator is a cache with no methods, as the command line has.
func operator(t *testing.T, s store.Store) *middleware.Cache {
	cache, _ := testrig.NewCache(t, s, middleware.Options{NoDDL: true})
	return cache
}

func TestModeReachesTwelveInstancesInTenSecondsAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		var fleet []*rig
		for range 12 {
			fleet = append(fleet, newRig(t, mem.Open(), middleware.Options{}, nil))
			testrig.Check(t, fleet[len(fleet)-1].cache.Init(t.Context()))
			time.Sleep(370 * time.Millisecond)
		}
		wantMode := func(mode middleware.Mode) {
			t.Helper()
			for _, r := range fleet {
				equal(t, "mode", r.stats().Mode, mode)
			}
		}
		testrig.Check(t, operator(t, mem.Open()).SetMode(t.Context(), "accounts", middleware.ModeReversed, time.Hour))
		time.Sleep(10 * time.Second)
		wantMode(middleware.ModeReversed)

		// A rolling deploy brings an instance that missed the order.
		fleet = append(fleet, newRig(t, mem.Open(), middleware.Options{}, nil))
		synctest.Wait()
		time.Sleep(time.Hour - 11*time.Second)
		wantMode(middleware.ModeReversed)
		time.Sleep(time.Second)
		wantMode(middleware.ModeAuto)
	})
}

func TestModeIsKeptWhileTheStoreIsDownAndStillExpires(t *testing.T) {
	for name, fault := range map[string]func(*memstore.Store){
		"failing": func(s *memstore.Store) { s.Fail(errStore) },
		"hanging": func(s *memstore.Store) { s.Hang() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mem := memstore.New()
				r := newRig(t, mem, middleware.Options{}, nil)
				testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeOpen, time.Hour))
				fault(mem)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if r.cache.SetMode(ctx, "accounts", middleware.ModeOff, time.Hour) == nil {
					t.Fatal("an order that no instance can see was reported as given")
				}
				time.Sleep(58 * time.Minute)
				equal(t, "mode", r.stats().Mode, middleware.ModeOpen)
				time.Sleep(2 * time.Minute)
				equal(t, "mode", r.stats().Mode, middleware.ModeAuto)
			})
		})
	}
}

func TestWhatEachModeAsksSavesAndServes(t *testing.T) {
	type effects struct{ AsksForStored, AsksForNew, SavesNew, ServesInOutage bool }
	for mode, want := range map[middleware.Mode]effects{
		middleware.ModeAuto:     {true, true, true, true},
		middleware.ModeForced:   {true, true, true, false},
		middleware.ModeReversed: {false, true, true, true},
		middleware.ModeOpen:     {false, false, false, true},
		middleware.ModeOff:      {true, true, false, false},
	} {
		t.Run(string(mode), func(t *testing.T) {
			eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
				r := newRig(t, mem, opts, nil)
				r.save("stored", 1)
				testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", mode, time.Hour))
				origin := func(id string, b backend) middleware.Origin {
					_, res, _ := r.accounts.Do(t.Context(), id, b)
					return res.Origin
				}
				got := effects{
					AsksForStored:  origin("stored", answering(1)) == middleware.Backend,
					AsksForNew:     origin("new", answering(2)) == middleware.Backend,
					ServesInOutage: origin("stored", failing(errDown)) == middleware.Fallback,
				}
				testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeAuto, 0))
				got.SavesNew = origin("new", throttled) == middleware.Fallback
				equal(t, "effects", got, want)
			})
		})
	}
}

func TestForcedAndOffNeverTripAndOffStillDeletes(t *testing.T) {
	for _, mode := range []middleware.Mode{middleware.ModeForced, middleware.ModeOff} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, memstore.New(), middleware.Options{}, nil)
			r.save("a", 1)
			testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", mode, time.Minute))
			for range 100 {
				if _, _, err := r.accounts.Do(t.Context(), "a", failing(errDown)); !errors.Is(err, errDown) {
					t.Fatalf("%s: got %v", mode, err)
				}
			}
			_, _, _ = r.accounts.Do(t.Context(), "a", failing(middleware.Gone(errNotFound)))
			time.Sleep(time.Minute)
			equal(t, "state", r.stats().State, breaker.Closed)
			r.wantNothing("a")
		})
	}
}

func TestALongerModeDoesNotComeBackAfterAShorterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, memstore.New(), middleware.Options{PollInterval: time.Minute}, nil)
		testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeOpen, 24*time.Hour))
		testrig.Check(t, r.cache.SetMode(t.Context(), "accounts", middleware.ModeOff, time.Minute))
		time.Sleep(3 * time.Hour)
		equal(t, "mode", r.stats().Mode, middleware.ModeAuto)
	})
}

func TestBadOrdersAreRefusedByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem, ctx, now := memstore.New(), t.Context(), time.Now()
		r := newRig(t, mem, middleware.Options{}, nil)
		testrig.Must(middleware.NewMethod[string, int](r.cache, "rates", middleware.Shared(), nil))
		testrig.Check(t, r.cache.Init(ctx))
		op := operator(t, mem.Open())
		wantError(t, op.SetMode(ctx, "account", middleware.ModeOpen, time.Hour), `"account"`, "accounts, rates")
		wantError(t, op.Purge(ctx, "account", now, now), `"account"`, "accounts, rates")
		wantError(t, op.SetMode(ctx, "accounts", "closed", time.Hour), `"closed"`, "auto, forced")
		wantError(t, op.SetMode(ctx, "accounts", middleware.ModeOpen, 0), "duration")
		wantError(t, op.SetMode(ctx, "accounts", middleware.ModeOpen, 31*24*time.Hour), "30 days")
		wantError(t, op.Purge(ctx, "accounts", now, now.Add(-time.Second)), "after until")
		wantError(t, op.Purge(ctx, "accounts", now, now.Add(time.Hour)), "future")
		for _, s := range testrig.Must(op.Status(ctx)) {
			equal(t, "status", s, middleware.MethodStatus{Name: s.Name, Table: s.Name, Retention: 30 * 24 * time.Hour, Mode: middleware.ModeAuto})
		}
	})
}

func TestPurgeWithdrawsOnlyItsPeriodFromEveryTier(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		if opts.MemoryBytes > 0 {
			opts.MemoryTrust, opts.MemoryGrace = time.Hour, time.Hour
		}
		handle := mem.Open()
		r := newRig(t, handle, opts, nil)
		r.save("before", 1)
		r.save("spoilt", 1)
		time.Sleep(time.Minute)
		since := time.Now()
		r.save("spoilt", -1)
		r.flush()
		handle.Fail(errStore, memstore.Write)
		time.Sleep(time.Minute)
		r.save("queued", -1)
		until := time.Now()
		time.Sleep(time.Second)
		r.save("after", 2)

		testrig.Check(t, operator(t, mem.Open()).Purge(t.Context(), "accounts", since, until))
		time.Sleep(10 * time.Second)
		handle.Heal()
		for _, r := range []*rig{r, newRig(t, mem.Open(), opts, nil)} {
			r.wantNothing("spoilt")
			r.wantNothing("queued")
			r.wantStored("before", 1)
			r.wantStored("after", 2)
			equal(t, "purged", r.stats().Unusable["purged"], 2)
			r.flush()
		}
		r.save("spoilt", 3)
		r.wantStored("spoilt", 3)
	})
}

func TestPurgeOutlivesTheAnswersThatItCovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		longest := &middleware.MethodOptions{Retention: 500 * 24 * time.Hour}
		r := newRig(t, mem.Open(), middleware.Options{}, longest)
		r.save("good", 1)
		time.Sleep(time.Second)
		r.save("bad", -1)
		testrig.Check(t, r.cache.Purge(t.Context(), "accounts", time.Now(), time.Now()))
		testrig.Check(t, r.cache.Close())
		time.Sleep(longest.Retention - time.Minute)
		r = newRig(t, mem.Open(), middleware.Options{}, longest)
		r.wantStored("good", 1)
		r.wantNothing("bad")
	})
}

func TestOrdersCoverBothTablesOfAMethodInARollingDeploy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		var fleet []*rig
		for _, table := range []string{"accounts", "accounts_v2"} {
			r := newRig(t, mem.Open(), middleware.Options{}, &middleware.MethodOptions{Table: table})
			r.save("a", -1)
			r.flush()
			fleet = append(fleet, r)
			time.Sleep(time.Second)
		}
		op := operator(t, mem.Open())
		testrig.Check(t, op.Purge(t.Context(), "accounts", time.Now().Add(-time.Hour), time.Now()))
		testrig.Check(t, op.SetMode(t.Context(), "accounts", middleware.ModeReversed, time.Hour))
		time.Sleep(10 * time.Second)
		for _, r := range fleet {
			equal(t, "mode", r.stats().Mode, middleware.ModeReversed)
			r.wantNothing("a")
		}
	})
}

func TestOrdersAndStatusOnEveryStore(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		ctx := t.Context()
		r := newRig(t, open(), patient, &middleware.MethodOptions{Retention: 90 * 24 * time.Hour, Table: "ledger"})
		b := newBranch(t, open(), patient)
		since := time.Now().Add(-time.Hour).Truncate(time.Second)
		r.save("a", 1)
		r.flush()
		b.visit("ann")
		testrig.Check(t, b.cache.Flush(ctx))
		time.Sleep(10 * time.Millisecond)
		until := time.Now().Truncate(time.Microsecond)

		op := operator(t, open())
		for _, method := range []string{"accounts", "profile", "cards", "history"} {
			testrig.Check(t, op.Purge(ctx, method, since, until))
		}
		testrig.Check(t, op.SetMode(ctx, "accounts", middleware.ModeReversed, time.Hour))
		awaitPoll(t, "the mode arrived", func() bool { return r.stats().Mode == middleware.ModeReversed })
		r.wantNothing("a")
		awaitPoll(t, "the purges arrived", func() bool { return len(b.served("ann")) == 0 })

		got := testrig.Must(op.Status(ctx))
		equal(t, "methods", len(got), 4)
		if left := got[0].ModeUntil.Sub(until); left < 59*time.Minute || left > 70*time.Minute {
			t.Errorf("the mode ends %v after it was set", left)
		}
		equal(t, "status", got[0], middleware.MethodStatus{
			Name: "accounts", Table: "ledger", Retention: 90 * 24 * time.Hour, Mode: middleware.ModeReversed,
			Purges:    []middleware.Period{{Since: since, Until: until}},
			ModeUntil: got[0].ModeUntil, Instances: got[0].Instances, Readiness: got[0].Readiness,
		})
		equal(t, "scope", got[1].PerUser, true)

		testrig.Check(t, op.SetMode(ctx, "accounts", middleware.ModeAuto, 0))
		awaitPoll(t, "the mode ended", func() bool { return r.stats().Mode == middleware.ModeAuto })
		equal(t, "end of auto", testrig.Must(op.Status(ctx))[0].ModeUntil, time.Time{})
	})
}
