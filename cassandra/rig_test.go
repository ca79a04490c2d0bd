package cassandra_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/localnode"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// patience bounds every wait, with room for a loaded machine.
const patience = 3 * time.Minute

var errOutage = errors.New("the backend is down")

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func open(t *testing.T, location string, opts *cassandra.Options) *cassandra.Store {
	t.Helper()
	db, err := cassandra.Open(location, opts)
	testrig.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// client is an ordinary session, and the keyspace of the location.
func client(t *testing.T, location string) (*gocql.Session, string) {
	t.Helper()
	session, err := localnode.Session(location)
	testrig.Check(t, err)
	t.Cleanup(session.Close)
	path, _, _ := strings.Cut(location, "?")
	return session, path[strings.LastIndex(path, "/")+1:]
}

func apply(t *testing.T, db store.Store, steps ...codec.Step) {
	t.Helper()
	ctx := bounded(t)
	lock, err := db.Lock(ctx)
	testrig.Check(t, err)
	for _, step := range steps {
		testrig.Check(t, lock.Apply(ctx, step))
	}
	testrig.Check(t, lock.Unlock(ctx))
}

// newCache has no memory tier, so what it serves after a Flush comes from Cassandra.
func newCache(t *testing.T, db store.Store) *middleware.Cache {
	t.Helper()
	cache, err := middleware.New(db, &middleware.Options{ReadTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	testrig.Check(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

// A service is one method, whose backend answers each id with answer(id).
type service[V any] struct {
	*middleware.Cache
	method *middleware.Method[int, V]
	answer func(id int) V
}

func newService[V any](t *testing.T, cache *middleware.Cache, name string, answer func(id int) V) *service[V] {
	t.Helper()
	// So that outages and good calls can be mixed freely.
	neverTrips, err := breaker.New(&breaker.Options{ConsecutiveFailures: 1 << 30, FailureRate: -1})
	testrig.Check(t, err)
	method, err := middleware.NewMethod[int, V](cache, name, middleware.Shared(), &middleware.MethodOptions{Breaker: neverTrips})
	testrig.Check(t, err)
	return &service[V]{cache, method, answer}
}

// call makes healthy calls for the ids from first up to end.
func (s *service[V]) call(ctx context.Context, first, end int) error {
	for id := first; id < end; id++ {
		_, result, err := s.method.Do(ctx, id, func(_ context.Context, id int) (V, error) { return s.answer(id), nil })
		if err != nil || result.Origin != middleware.Backend {
			return errors.Join(fmt.Errorf("healthy call %d came from %v", id, result.Origin), err)
		}
	}
	return nil
}

func (s *service[V]) save(ctx context.Context, first, end int) error {
	if err := s.call(ctx, first, end); err != nil {
		return err
	}
	return s.Flush(ctx)
}

// serves fails unless, with the backend down, each id gets its answer from the store.
func (s *service[V]) serves(ctx context.Context, first, end int) error {
	for id := first; id < end; id++ {
		got, result, err := s.method.Do(ctx, id, func(context.Context, int) (none V, _ error) { return none, errOutage })
		if err != nil || result.Tier != middleware.TierStore {
			return errors.Join(fmt.Errorf("id %d was not served from the store: %+v", id, s.Stats()), err)
		}
		if diff := cmp.Diff(s.answer(id), got); diff != "" {
			return fmt.Errorf("id %d (-want +got):\n%s", id, diff)
		}
	}
	return nil
}

// An offer as the first release knows it, and as two later ones that each added fields.
type (
	Price struct{ Cents int64 }
	Offer struct {
		Title string
		Price Price
		Tags  []string
	}

	PriceWithCurrency struct {
		Cents    int64
		Currency string
	}
	OfferA struct {
		Seller string
		Title  string
		Price  PriceWithCurrency
		Tags   []string
	}

	PriceWithTax struct{ Cents, Tax int64 }
	OfferB       struct {
		Title string
		Stock int32
		Price PriceWithTax
		Tags  []string
	}
)

func offer(id int) Offer {
	return Offer{fmt.Sprint("offer ", id), Price{int64(id)}, []string{"new", strings.Repeat("x", id&1023)}}
}

func offerA(id int) OfferA {
	o := offer(id)
	return OfferA{"acme", o.Title, PriceWithCurrency{o.Price.Cents, "EUR"}, o.Tags}
}

func offerB(id int) OfferB {
	o := offer(id)
	return OfferB{o.Title, 7, PriceWithTax{o.Price.Cents, 19}, o.Tags}
}

func loggerTo(b *testrig.Log) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
