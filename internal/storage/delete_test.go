package storage_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// gated is a store whose writes wait while it is shut, and that counts range deletes.
type gated struct {
	store.Store
	shut         atomic.Pointer[chan struct{}]
	rangeDeletes atomic.Int64
}

func (g *gated) close() (open func()) {
	gate := make(chan struct{})
	g.shut.Store(&gate)
	return func() { close(gate) }
}

func (g *gated) Write(ctx context.Context, mutations []store.Mutation) []error {
	if gate := g.shut.Load(); gate != nil {
		<-*gate
	}
	for _, m := range mutations {
		if m.Op == store.DeleteRange {
			g.rangeDeletes.Add(1)
		}
	}
	return g.Store.Write(ctx, mutations)
}

func TestABurstOfDeletesCostsOtherMethodsNothingAndHoldsAfterARestart(t *testing.T) {
	eachStore(t, func(t *testing.T, open func() store.Store, opts middleware.Options) {
		opts.QueueBytes = 1 << 20
		db := &gated{Store: open()}
		in := start(t, db, opts)
		for _, id := range ids(0, 200) {
			in.balance(id, 1, nil)
		}
		in.askPrices(ids(0, 500), nil)
		in.flush()

		reopen := db.close()
		for call := range 40 {
			in.askPrices(ids(-1000*(call+1), 1000), nil)
			in.askPrices(ids(10*call, 10), errForbidden)
			in.balance(call, 0, errForbidden)
			in.balance(200+call, 1, nil)
		}
		reopen()
		in.flush()
		want(t, "skips of the other method", len(in.stats("balances").Skipped), 0)
		want(t, "deletes were widened", in.stats("prices").Skipped[middleware.SkipDeleteLost] > 0, true)
		for range 2 {
			want(t, "forbidden prices", in.askPrices(ids(0, 400), errBusy{}), 0)
			want(t, "forbidden balances", in.storedOf(ids(0, 40)), 0)
			want(t, "other balances", in.storedOf(ids(40, 200)), 200)
			testrig.Check(t, in.cache.Close())
			in = start(t, open(), opts)
		}
		served := in.askPrices(ids(400, 100), errBusy{})
		want(t, "prices served or counted", uint64(served)+in.stats("prices").Unusable[middleware.UnusableWideDelete], 100)
		in.askPrices(ids(0, 500), nil)
		want(t, "prices given since", in.askPrices(ids(0, 500), errBusy{}), 500)
	})
}

func TestTheDefaultQueueHoldsFourHundredThousandDeletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		in := start(t, mem, middleware.Options{})
		in.askPrices(ids(0, 100), nil)
		in.flush()
		mem.Hang(memstore.Write)
		for call := range 400 {
			in.askPrices(ids(-1000*(call+1), 1000), nil)
		}
		want(t, "skips", len(in.stats("prices").Skipped), 0)
		want(t, "prices", in.askPrices(ids(0, 100), errBusy{}), 100)
	})
}

func TestCloseWidensTheDeletesThatItHasNoTimeFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		in := start(t, mem.Open(), middleware.Options{})
		in.askPrices(ids(0, 100), nil)
		in.flush()
		mem.Slow(3*time.Second, memstore.Write)
		in.askPrices(ids(-70_000, 70_100), errForbidden)
		testrig.Check(t, in.cache.Close())
		want(t, "forbidden prices", start(t, mem.Open(), middleware.Options{}).askPrices(ids(0, 100), errBusy{}), 0)
	})
}

func TestADeleteDuringCloseIsStoredAndALaterOneIsReported(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		for _, after := range []time.Duration{time.Second / 2, 3 * time.Second / 2} {
			in := start(t, mem.Open(), opts)
			in.balance(1, 1, nil)
			in.balance(2, 1, nil)
			in.flush()
			mem.Slow(time.Second, memstore.Write)
			in.balance(3, int(after), nil)
			time.AfterFunc(time.Second/4, func() { in.balance(1, 0, errForbidden) })
			time.AfterFunc(after, func() { in.balance(2, 0, errForbidden) })
			err := in.cache.Close()
			mem.Heal()
			next := start(t, mem.Open(), opts)
			want(t, "the first", next.stored(1), -1)
			want(t, "Close reports a loss", errors.Is(err, middleware.ErrClosed), after > time.Second)
			want(t, "the second is served", next.stored(2) == 1, after > time.Second)
		}
	})
}

func TestNoBacklogStarvesAnotherKindOfWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		in, other := start(t, mem.Open(), middleware.Options{}), start(t, mem.Open(), middleware.Options{})
		in.balance(1, 1, nil)
		in.flush()
		mem.Slow(time.Second, memstore.Write)
		in.askPrices(ids(-80_000, 80_000), nil)
		in.askPrices(ids(0, 10), nil)
		in.balance(1, 0, errForbidden)
		in.balance(2, 2, nil)
		time.Sleep(2500 * time.Millisecond)
		want(t, "the backlog is still there", in.cache.Stats().QueuedWrites > 30_000, true)
		want(t, "the same method's answers", other.askPrices(ids(0, 10), errBusy{}), 10)
		want(t, "another method's delete", other.stored(1), -1)
		want(t, "another method's answer", other.stored(2), 2)
		mem.Fail(errStore, memstore.Write)
	})
}

func TestSlowSamplesAndMergesHoldUpNoDelete(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		in := start(t, mem, opts)
		in.balance(1, 1, nil)
		in.flush()
		mem.Slow(2*time.Second, memstore.Get, memstore.Scan)
		for id := range 50 {
			in.history(id, nil)
			in.askPrices([]int{id}, nil)
		}
		time.Sleep(50 * time.Millisecond)
		in.balance(1, 0, errForbidden)
		time.Sleep(20 * time.Millisecond)
		want(t, "balances in the store", len(mem.Keys("balances")), 0)
		time.Sleep(250 * time.Millisecond)
		want(t, "sampled prices in the store", len(mem.Keys("prices")), 50)
		mem.Heal()
	})
}

func TestForgetUserCoversOneUserInOneMethodOnEveryInstance(t *testing.T) {
	eachStore(t, func(t *testing.T, open func() store.Store, opts middleware.Options) {
		in, keys := start(t, open(), opts), ids(0, 60)
		for _, id := range keys {
			in.balance(id, 1, nil)
			in.as("bob").balance(id, 2, nil)
		}
		in.history(1, nil)
		in.flush()
		_, _, err := in.balances.Do(in.ctx, 0, func(context.Context, int) (int, error) {
			return 3, in.balances.ForgetUser(in.ctx) // it beats the call that is under way
		})
		testrig.Check(t, err)
		for _, each := range []*instance{start(t, open(), opts), in} {
			want(t, "ann's balances", each.storedOf(keys), 0)
			want(t, "bob's balances", each.as("bob").storedOf(keys), len(keys))
			want(t, "ann's history", each.history(1, errBusy{}), true)
		}
		testrig.Check(t, in.payments.ForgetUser(in.ctx))
		want(t, "her history afterwards", start(t, open(), opts).history(1, errBusy{}), false)
		in.balance(0, 4, nil)
		in.history(1, nil)
		want(t, "a later balance", in.stored(0), 4)
		want(t, "a later history", in.history(1, errBusy{}), true)
		want(t, "a shared method refuses", in.prices.ForgetUser(in.ctx) != nil, true)
		want(t, "so does no user", errors.Is(in.balances.ForgetUser(t.Context()), middleware.ErrNoUser), true)
	})
}

type statusKey struct{}

// origin answers with the status in the request's context.
type origin struct{}

func (origin) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: req.Context().Value(statusKey{}).(int), Header: http.Header{}, Body: http.NoBody}, nil
}

func TestAUsersRefusalsDoNotPileUpRangeTombstones(t *testing.T) {
	eachStore(t, func(t *testing.T, open func() store.Store, opts middleware.Options) {
		connect := func(db store.Store) (*middleware.Cache, func(path any, language string, status int) int) {
			cache, _ := testrig.NewCache(t, db, opts)
			transport := testrig.Must(httpclient.New(cache, "web", perUser, origin{}, nil))
			return cache, func(path any, language string, status int) int {
				ctx := context.WithValue(as(t.Context(), "ann"), statusKey{}, status)
				req := testrig.Must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://bank.invalid/", path), nil))
				req.Header.Set("Accept-Language", language)
				resp, err := transport.RoundTrip(req)
				testrig.Check(t, err)
				testrig.Check(t, resp.Body.Close())
				return resp.StatusCode
			}
		}
		db := &gated{Store: open()}
		cache, get := connect(db)
		for _, path := range []string{"kept", "refused", "restored"} {
			get(path, "en", http.StatusOK)
		}
		for i := range 3000 {
			get(i, "en", http.StatusForbidden)
		}
		testrig.Check(t, cache.Flush(t.Context()))
		get("refused", "en-GB", http.StatusForbidden)
		get("restored", "en-GB", http.StatusForbidden)
		get("restored", "en", http.StatusOK)
		testrig.Check(t, cache.Close())
		want(t, "range deletes", db.rangeDeletes.Load(), 16*64)

		_, get = connect(open())
		want(t, "kept", get("kept", "en", http.StatusTooManyRequests), http.StatusOK)
		want(t, "refused", get("refused", "en", http.StatusTooManyRequests), http.StatusTooManyRequests)
		want(t, "restored", get("restored", "en", http.StatusTooManyRequests), http.StatusOK)
	})
}

func TestAnOutdatedRangeIsAMissEvenWithNoRoomInTheQueue(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		opts.QueueBytes = 1 << 10
		in := start(t, mem.Open(), opts)
		in.history(1, nil)
		in.flush()
		mem.Fail(errStore, memstore.Write)
		in.history(2, nil)
		_, _, err := in.payments.Do(in.ctx, 1, payday, payday.Add(time.Hour),
			func(context.Context, int, time.Time, time.Time) ([]time.Time, error) { return []time.Time{{}}, nil })
		testrig.Check(t, err)
		mem.Heal()
		testrig.Check(t, in.cache.Close())
		want(t, "served", start(t, mem.Open(), opts).history(1, errBusy{}), false)
	})
}

func TestARefusalOutlastsTheAnswersOfALongerRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		release := func(retention time.Duration, err error, ids ...int) (served bool) {
			cache, _ := testrig.NewCache(t, mem.Open(), middleware.Options{})
			m := testrig.Must(middleware.NewInterval[int](cache, "payments", perUser, func(at time.Time) time.Time { return at },
				&middleware.IntervalOptions{MethodOptions: middleware.MethodOptions{Retention: retention}}))
			in := &instance{t: t, ctx: as(t.Context(), "ann"), cache: cache, payments: m}
			for _, id := range ids {
				served = in.history(id, err)
				in.flush()
			}
			testrig.Check(t, cache.Close())
			return served
		}
		const month = 30 * 24 * time.Hour
		release(month, nil, 0, 1)
		release(time.Hour, errForbidden, append(ids(2, 3000), 0)...)
		time.Sleep(48 * time.Hour)
		want(t, "the forbidden history", release(month, errBusy{}, 0), false)
		want(t, "another history", release(month, errBusy{}, 1), true)
	})
}
