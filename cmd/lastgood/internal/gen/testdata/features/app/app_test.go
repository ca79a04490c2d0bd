package app

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/m/user"
	"github.com/lastgood/lastgood/lastgoodtest"
	mw "github.com/lastgood/lastgood/middleware"
)

var errDown = errors.New("down")

type userKey struct{}

func as(user string) context.Context { return context.WithValue(context.Background(), userKey{}, user) }

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

// show prints a call's results, or "miss".
func show(results ...any) string {
	last := len(results) - 1
	if results[last] != nil {
		return "miss"
	}
	return strings.TrimSpace(fmt.Sprintln(results[:last]...))
}

func newShop(t *testing.T) (Shop, *health, *mw.Cache) {
	cache, h := lastgoodtest.NewCache(t, nil), &health{}
	s, err := NewFallbackShop(cache, shop{repo[user.Profile]{h, user.Profile{Name: "p"}}}, &FallbackShopOptions{User: userOf})
	if err := errors.Join(err, cache.Init(t.Context())); err != nil {
		t.Fatal(err)
	}
	return s, h, cache
}

func request(page int) *Request { return &Request{&Caller{netip.MustParseAddr("127.0.0.1")}, page} }

// readAll makes every read once. It returns the answers by name.
func readAll(s Shop) map[string]string {
	ctx := as("ann")
	orders, err := s.Orders(ctx, day(5), 7, day(2))
	return map[string]string{
		"profile 1":   show(s.Profile(ctx, 1)),
		"profile 2":   show(s.Profile(ctx, 2)),
		"get":         show(s.Get(ctx, "a", 1)),
		"get 0":       show(s.Get(ctx, "a", 0)),
		"get all":     show(s.GetAll(ctx, []string{"a"})),
		"catalog":     show(s.Catalog(ctx)),
		"version":     show(s.Version()),
		"search":      show(s.Search(ctx, "q")),
		"search tags": show(s.Search(ctx, "q", "a", "b")),
		"offer tin":   show(s.Offer(ctx, "7", "tin")),
		"offer zinc":  show(s.Offer(ctx, "7", "zinc")),
		"offer other": show(s.Offer(ctx, "tin", "7")),
		"balance":     show(s.Balance(ctx, "main")),
		"balance 2":   show(s.Balance(ctx, "other")),
		"balance bo":  show(s.Balance(as("bo"), "main")),
		"feed":        show(s.Feed(ctx, request(1))),
		"stock tin":   show(s.Stock(ctx, "tin")),
		"stock zinc":  show(s.Stock(ctx, "zinc")),
		"prices":      show(s.Prices(ctx, "7", Names{"tin", "zinc"}, nil)),
		"prices sale": show(s.Prices(ctx, "7", Names{"tin"}, []string{"sale"})),
		"orders":      show(len(orders), err),
		"shop":        show(s.Shop("a", "b", "c", "d", "e", 6, ctx)),
		"user":        show(s.User(ctx, 3)),
		"type":        show(s.Type(ctx, 3)),
		"long":        show(s.AMethodWhoseNameIsMuchLongerThanTheNameOfATableMayBe(ctx)),
	}
}

func TestAnOutageServesAllThatNoWriteOutdated(t *testing.T) {
	ctx := as("ann")
	for name, c := range map[string]struct {
		write func(Shop, *mw.Cache)
		lost  []string
	}{
		"no write": {func(Shop, *mw.Cache) {}, nil},
		"embedded": {func(s Shop, _ *mw.Cache) { _ = s.Rename(ctx, 1, "x") }, []string{"profile 1"}},
		"generic":  {func(s Shop, _ *mw.Cache) { _ = s.Put(ctx, "a", 1, user.Profile{}) }, []string{"get", "get all"}},
		"a panic": {func(s Shop, _ *mw.Cache) {
			defer func() { _ = recover() }()
			_ = s.Buy(ctx, "7", "tin", []string{"sale"})
		}, []string{"offer tin", "stock tin", "prices sale", "catalog"}},
		"a timeout": {func(s Shop, _ *mw.Cache) {
			ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
			defer cancel()
			_, _ = s.Pay(ctx, "main", "bo")
		}, []string{"balance", "balance bo"}},
		"whole users": {
			func(s Shop, _ *mw.Cache) { s.Leave(ctx, "7") },
			[]string{"offer tin", "offer zinc", "balance", "balance 2", "orders"},
		},
		"a path":      {func(s Shop, _ *mw.Cache) { _ = s.Post(request(9)) }, []string{"feed"}},
		"nil on path": {func(s Shop, _ *mw.Cache) { _, _ = s.Post(nil), s.Post(&Request{}) }, nil},
		"erasure": {
			func(_ Shop, cache *mw.Cache) { _, _ = cache.EraseUser(ctx, "7"), cache.EraseUser(ctx, "2") },
			[]string{"offer tin", "offer zinc", "prices", "prices sale", "orders", "profile 2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, h, cache := newShop(t)
			healthy := readAll(s)
			for name, want := range readAll(shop{repo[user.Profile]{h, user.Profile{Name: "p"}}}) {
				if healthy[name] != want || want == "miss" {
					t.Errorf("%s: the wrapper gave %s, and the backend %s", name, healthy[name], want)
				}
			}
			if err := cache.Flush(ctx); err != nil {
				t.Fatal(err)
			}
			h.err = errDown
			c.write(s, cache)
			for name, got := range readAll(s) {
				want := healthy[name]
				if slices.Contains(c.lost, name) {
					want = "miss"
				}
				if got != want {
					t.Errorf("%s: got %s, want %s", name, got, want)
				}
			}
		})
	}
}

func TestBatchesIntervalsAndStrangers(t *testing.T) {
	s, h, cache := newShop(t)
	ctx := as("ann")
	readAll(s)
	_, _ = s.Feed(ctx, nil)
	_ = cache.Flush(ctx)
	h.err = errDown

	if got := show(s.Stock(ctx, "zinc", "tin")); got != "map[tin:3 zinc:4]" {
		t.Errorf("a batch that was never asked: %s", got)
	}
	prices, err := s.Prices(ctx, "7", Names{"zinc", "gold"}, nil)
	missing, ok := errors.AsType[*mw.MissingError[string]](err)
	if fmt.Sprint(prices) != "map[zinc:4]" || !ok || fmt.Sprint(missing.IDs) != "[gold]" {
		t.Errorf("a batch with a gap: %v, %v", prices, err)
	}
	if orders, err := s.Orders(ctx, day(4), 7, day(3)); err != nil || len(orders) != 1 || !orders[0].At.Equal(day(3)) {
		t.Errorf("a range that was never asked: %v, %v", orders, err)
	}
	for name, got := range map[string]string{
		"another user":   show(s.Balance(as("eve"), "main")),
		"no user":        show(s.Feed(ctx, nil)),
		"another buyer":  show(s.Prices(ctx, "8", Names{"tin"}, nil)),
		"other tags":     show(s.Search(ctx, "q", "ab")),
		"a plain method": show(s.Close()),
	} {
		if got != "miss" {
			t.Errorf("%s got %s", name, got)
		}
	}
}

func TestOtherKindsOfInterface(t *testing.T) {
	cache, h, ctx := lastgoodtest.NewCache(t, nil), &health{}, t.Context()
	numbers, err1 := NewFallbackRepo[string, int](cache, repo[int]{h, 4}, nil)
	texts, err2 := NewFallbackRepo[string, string](cache, repo[string]{h, "four"}, &FallbackRepoOptions{Name: "texts"})
	private, err3 := NewFallbackPrivate(cache, repo[int]{h, 5}, nil)
	vendor, err4 := newFallbackSdk(cache, client{health: h}, nil)
	directory, err5 := NewFallbackDirectory(cache, shop{repo[user.Profile]{health: h}}, nil)
	if err := errors.Join(err1, err2, err3, err4, err5, cache.Init(ctx)); err != nil {
		t.Fatal(err)
	}
	for _, h.err = range []error{nil, errDown} {
		echo, err := vendor.Echo(ctx, wrapperspb.String("hi"), func() {})
		got := []string{
			show(numbers.Get(ctx, "a", 1)), show(texts.Get(ctx, "a", 1)), show(private.Get(ctx, "ann", 1)),
			show(echo.GetValue(), err), show(vendor.Count(ctx, "aba", "a")), show(directory.Profile(ctx, 9)),
		}
		if want := []string{"4 true", "four true", "5 true", "hi 1", "2", "&{9}"}; !slices.Equal(got, want) {
			t.Errorf("with the error %v: got %q, want %q", h.err, got, want)
		}
	}
	_ = cache.EraseUser(ctx, "ann")
	if got := show(private.Get(ctx, "ann", 1)); got != "miss" {
		t.Errorf("the outer directive did not make Get per user: %s", got)
	}
}

func TestTheUserFuncIsRequired(t *testing.T) {
	_, err := NewFallbackShop(lastgoodtest.NewCache(t, nil), shop{}, nil)
	if err == nil || !strings.Contains(err.Error(), "the option User is nil") {
		t.Errorf("got %v", err)
	}
}
