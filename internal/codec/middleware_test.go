package codec_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

var errDown = errors.New("down")

func openCache(t *testing.T, location string) *middleware.Cache {
	cache := testrig.Must(middleware.New(teststore.Open(t, location), &middleware.Options{Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { _ = cache.Close() })
	return cache
}

func newMethod[K, V any](cache *middleware.Cache, name string) *middleware.Method[K, V] {
	return testrig.Must(middleware.NewMethod[K, V](cache, name, middleware.Shared(), nil))
}

func call[K, V any](t *testing.T, m *middleware.Method[K, V], key K, v V, err error) (V, error) {
	v, _, err = m.Do(t.Context(), key, func(context.Context, K) (V, error) { return v, err })
	return v, err
}

func TestInitReportsEveryRootCauseAndOtherMethodsWork(t *testing.T) {
	type (
		price[T any] struct{ Amount T }
		stock[T any] struct{ Count T }
		both[T any]  struct {
			Price price[T]
			Stock stock[T]
		}
	)
	location := teststore.SQLite(t)
	old := openCache(t, location)
	newMethod[int, price[int]](old, "price")
	newMethod[int, stock[int]](old, "stock")
	newMethod[int, both[int]](old, "both")
	if err := old.Init(t.Context()); err != nil {
		t.Fatal(err)
	}

	cache := openCache(t, location)
	broken := newMethod[int, price[string]](cache, "price")
	newMethod[int, stock[string]](cache, "stock")
	newMethod[int, both[string]](cache, "both")
	third := newMethod[int, point](cache, "third")
	err := cache.Init(t.Context())
	wantError(t, err, "field amount of price_int_t", "field count of stock_int_t")
	if change, ok := errors.AsType[*codec.ChangeError](err); !ok || change.Old != "bigint" || change.New != "text" || !strings.Contains(change.Fix, "codec.Rename") {
		t.Errorf("got %+v", change)
	}
	alone := openCache(t, location)
	newMethod[int, both[string]](alone, "both")
	wantError(t, alone.Init(t.Context()), "both", "field amount", "field count")

	if got, err := call(t, broken, 1, price[string]{"live"}, nil); err != nil || got.Amount != "live" {
		t.Errorf("a refused method gave %v, %v", got, err)
	}
	if _, err := call(t, broken, 1, price[string]{}, errDown); !errors.Is(err, errDown) {
		t.Errorf("a refused method gave %v in an outage", err)
	}
	testrig.Must(call(t, third, 1, point{1, 2}, nil))
	if got, err := call(t, third, 1, point{}, errDown); err != nil || got != (point{1, 2}) {
		t.Errorf("the third method gave %v, %v", got, err)
	}
}

func TestAnswersAreServedAfterTheKeyAndTheResultAreRenamed(t *testing.T) {
	type query struct {
		Number int
		User   string
	}
	location := teststore.SQLite(t)
	old := openCache(t, location)
	testrig.Must(call(t, newMethod[offerKey, registered](old, "get"), offerKey{"ann", 7}, registered{1, "Ann"}, nil))
	if err := old.Close(); err != nil {
		t.Fatal(err)
	}
	got, err := call(t, newMethod[query, member](openCache(t, location), "get"), query{7, "ann"}, member{}, errDown)
	if err != nil || got != (member{1, "Ann"}) {
		t.Errorf("got %v, %v", got, err)
	}
}
