package lastgoodtest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/backdoor"
	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/middleware"
)

// NewCache returns a cache on an empty store in memory, which holds the same
// bytes as a real one. It logs to the test, and is closed when the test ends. A
// nil opts means the defaults.
func NewCache(t testing.TB, opts *middleware.Options) *middleware.Cache {
	t.Helper()
	var o middleware.Options
	if opts != nil {
		o = *opts
	}
	// No other instance gives orders, and under fake time a month of polls every
	// few seconds would take real seconds.
	o.PollInterval = cmp.Or(o.PollInterval, time.Hour)
	if o.Logger == nil {
		o.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	cache, err := middleware.New(memstore.New(), &o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cache.Close(); err != nil {
			t.Error(err)
		}
	})
	return cache
}

// Outage takes away the backends of the named methods, or of all that the cache
// has so far, until end is called or the test ends. Calls through any adapter get
// the stored answer, or an error that matches breaker.ErrOpen, and the backend is
// not asked. Afterwards the methods are in middleware.ModeAuto.
func Outage(t testing.TB, cache *middleware.Cache, methods ...string) (end func()) {
	t.Helper()
	v := backdoor.Storage(cache)
	tables := v.Tables()
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	if len(tables) == 0 {
		t.Fatal("lastgoodtest: the cache has no methods yet; make them before the outage")
	}
	for _, name := range methods {
		if !slices.Contains(names, name) {
			t.Fatalf("lastgoodtest: the cache has no method %q; it has %q", name, names)
		}
	}
	// A method that cannot migrate would go on asking its backend.
	if err := cache.Init(t.Context()); err != nil {
		t.Fatal(err)
	}
	set := func(mode middleware.Mode) error {
		for _, table := range tables {
			if len(methods) > 0 && !slices.Contains(methods, table.Name) {
				continue
			}
			// Not SetMode, whose 30 days a test under fake time can outlast.
			now := v.Now()
			order := storage.Directive{Table: table.Schema.Table, Mode: string(mode), Since: now, Until: now.Add(tenYears)}
			if err := v.Publish(context.Background(), order); err != nil {
				return err
			}
		}
		return nil
	}
	if err := set(middleware.ModeOpen); err != nil {
		t.Fatalf("lastgoodtest: begin the outage: %v", err)
	}
	var once sync.Once
	t.Cleanup(func() { once.Do(func() { _ = set(middleware.ModeAuto) }) }) // the cache may be closed by then
	return func() {
		t.Helper()
		once.Do(func() {
			if err := set(middleware.ModeAuto); err != nil {
				t.Errorf("lastgoodtest: end the outage: %v", err)
			}
		})
	}
}

const tenYears = 3650 * 24 * time.Hour

// Seed stores value for key, and for the user in ctx, as if the backend had given
// it age ago. It replaces what was stored. Past the method's MaxAge it is not served.
func Seed[K, V any](ctx context.Context, t testing.TB, method *middleware.Method[K, V], key K, value V, age time.Duration) {
	t.Helper()
	if age < 0 {
		t.Fatalf("lastgoodtest: the age is %v; give how long ago the backend answered, such as time.Hour", age)
	}
	if err := middleware.NewAdapter(method).Save(ctx, &middleware.Request[K]{Key: key}, value, age); err != nil {
		t.Fatalf("lastgoodtest: cannot store the answer of %s: %v", method.Name(), err)
	}
}
