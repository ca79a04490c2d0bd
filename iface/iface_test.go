package iface_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/iface"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

type options = middleware.MethodOptions

var errDown = errors.New("down")

func up(context.Context, string) (int, error)   { return 1, nil }
func down(context.Context, string) (int, error) { return 0, errDown }

func served(ctx context.Context, m *middleware.Method[string, int], key string) bool {
	_, _, err := m.Do(ctx, key, down)
	return err == nil
}

func TestReadsShareABreakerAndInheritWhatTheyLeaveZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
		b := iface.NewBuilder(cache, up, "shop", options{MaxAge: time.Minute})
		long := strings.Repeat("x", 60)
		inherits := iface.Method[string, int](b, long+"a", "1", middleware.Shared(), options{Timeout: time.Second})
		overrides := iface.Method[string, int](b, long+"b", "1", middleware.Shared(), options{MaxAge: time.Hour})
		testrig.Check(t, b.Err())
		if inherits.Breaker() != overrides.Breaker() {
			t.Error("the reads have a breaker each")
		}
		// Stored answers are found by this name.
		if want := "shop_" + long[:34] + "_17ca5f58"; inherits.Name() != want {
			t.Errorf("the name is %s, want %s", inherits.Name(), want)
		}
		_, _, _ = inherits.Do(t.Context(), "k", up)
		_, _, _ = overrides.Do(t.Context(), "k", up)
		time.Sleep(2 * time.Minute)
		if served(t.Context(), inherits, "k") || !served(t.Context(), overrides, "k") {
			t.Error("want the default MaxAge for the first read only")
		}
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
	for want, b := range map[string]*iface.Builder{
		"next is nil":           iface.NewBuilder(cache, nil, "shop", options{}),
		"the cache is nil":      iface.NewBuilder(nil, up, "shop", options{}),
		"Defaults.Table is set": iface.NewBuilder(cache, up, "shop", options{Table: "all"}),
		"lower-case letters":    iface.NewBuilder(cache, up, "Shop", options{}),
	} {
		iface.Method[string, int](b, "stock", "1", middleware.Shared(), options{})
		if err := b.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPartialBatchKeepsItsMeaning(t *testing.T) {
	cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
	b := iface.NewBuilder(cache, up, "shop", options{})
	batch := iface.Batch[iface.Item[[]string, int], string](b, "names", "1", middleware.Shared(), options{})
	testrig.Check(t, b.Err())
	ask := func(answer map[int]string, failure error) (map[int]string, error) {
		backend := func(context.Context, []string, []int) (map[int]string, error) { return answer, failure }
		found, _, err := iface.DoBatch(t.Context(), batch, []string{"en"}, []int{1, 2, 3}, backend)
		return found, err
	}
	testrig.Must(ask(map[int]string{1: "old", 2: "old"}, nil))
	found, err := ask(map[int]string{1: "new"}, middleware.Partial(errDown))
	missing, ok := errors.AsType[*middleware.MissingError[int]](err)
	if !maps.Equal(found, map[int]string{1: "new", 2: "old"}) || !ok || !slices.Equal(missing.IDs, []int{3}) {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestOutdatingSurvivesABadStoreOrContext(t *testing.T) {
	for name, c := range map[string]struct {
		fault    func(*memstore.Store, context.CancelFunc)
		wantWait time.Duration // for a hundred writes in a row
	}{
		"healthy":      {func(*memstore.Store, context.CancelFunc) {}, 0},
		"hung store":   {func(s *memstore.Store, _ context.CancelFunc) { s.Hang() }, 100 * time.Millisecond},
		"failed store": {func(s *memstore.Store, _ context.CancelFunc) { s.Fail(errDown) }, 100 * time.Millisecond},
		"caller gone":  {func(_ *memstore.Store, cancel context.CancelFunc) { cancel() }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store, ctx := memstore.New(), t.Context()
				open := func() (*middleware.Cache, *middleware.Method[string, int], *middleware.Method[string, int]) {
					cache, _ := testrig.NewCache(t, store.Open(), middleware.Options{MemoryBytes: 1 << 20})
					b := iface.NewBuilder(cache, up, "shop", options{})
					scope := b.PerUser(func(context.Context) string { return "ann" })
					return cache, iface.Method[string, int](b, "a", "1", scope, options{}), iface.Method[string, int](b, "b", "1", scope, options{})
				}
				cache, byKey, byUser := open()
				_, _, _ = byKey.Do(ctx, "k", up)
				_, _, _ = byKey.Do(ctx, "kept", up)
				_, _, _ = byUser.Do(ctx, "k", up)
				testrig.Check(t, cache.Flush(ctx))

				writeCtx, cancel := context.WithCancel(ctx)
				defer cancel()
				c.fault(store, cancel)
				var outdater iface.Outdater
				start := time.Now()
				for range 100 {
					outdater.Outdate(writeCtx, func(ctx context.Context) error { return byKey.Forget(ctx, "k") }, byUser.ForgetUser)
				}
				if waited := time.Since(start); waited > c.wantWait {
					t.Errorf("the writes waited %v", waited)
				}
				if served(ctx, byKey, "k") || served(ctx, byUser, "k") {
					t.Error("the writer's own instance serves an outdated answer")
				}

				store.Heal()
				time.Sleep(time.Minute)
				_, byKey, byUser = open()
				if served(ctx, byKey, "k") || served(ctx, byUser, "k") || !served(ctx, byKey, "kept") {
					t.Error("want another instance to serve only what no write outdated")
				}
			})
		})
	}
}

func TestAWriteWithNoUserIsLoggedOnce(t *testing.T) {
	log, before := &testrig.Log{}, slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	defer slog.SetDefault(before)
	cache, _ := testrig.NewCache(t, memstore.New(), middleware.Options{})
	b := iface.NewBuilder(cache, up, "shop", options{})
	cart := iface.Method[string, int](b, "cart", "1", b.PerUser(func(context.Context) string { return "ann" }), options{})
	_, _, _ = cart.Do(t.Context(), "k", up)

	var outdater iface.Outdater
	for range 3 {
		outdater.Outdate(t.Context(), func(ctx context.Context) error { return cart.ForgetUser(iface.ForUser(ctx, "")) })
	}
	if strings.Count(log.String(), "shop_cart") != 1 || !served(t.Context(), cart, "k") {
		t.Errorf("want one line, and the caller's own answer kept; the log is:\n%s", log)
	}
}
