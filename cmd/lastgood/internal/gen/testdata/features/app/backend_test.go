package app

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/m/user"
	"example.com/m/vendorsdk"
)

// health is the error of every call. A failed call still returns values, which
// the wrapper must not pass off as stored ones, so those are marked.
type health struct{ err error }

func (h *health) text(parts ...any) string {
	if h.err != nil {
		return "junk"
	}
	return strings.TrimSpace(fmt.Sprintln(parts...))
}

func (h *health) number(n int) int {
	if h.err != nil {
		return -1
	}
	return n
}

type repo[V any] struct {
	*health
	value V
}

func (r repo[V]) Get(_ context.Context, _ string, revision int) (V, bool, error) {
	return r.value, r.number(revision) > 0, r.err
}

func (r repo[V]) GetAll(_ context.Context, keys []string) (map[string]V, error) {
	return map[string]V{keys[0]: r.value}, r.err
}

func (r repo[V]) Put(context.Context, string, int, V) error { return r.err }

type shop struct{ repo[user.Profile] }

func (s shop) Close() error                                  { return s.err }
func (s shop) Rename(context.Context, user.ID, string) error { return s.err }
func (s shop) Catalog(context.Context) (Names, error)        { return Names{s.text("tin")}, s.err }
func (s shop) Version() (string, error)                      { return s.text("v1"), s.err }
func (s shop) User(_ context.Context, n int) (int, error)    { return s.number(n), s.err }
func (s shop) Type(_ context.Context, n int) (int, error)    { return s.number(2 * n), s.err }
func (s shop) Leave(context.Context, string)                 {}
func (s shop) Post(*Request) error                           { return s.err }

func (s shop) Profile(_ context.Context, id user.ID) (*user.Profile, error) {
	return &user.Profile{Name: s.text(int64(id))}, s.err
}

func (s shop) Search(_ context.Context, query string, tags ...string) ([]string, int, error) {
	return []string{s.text(query, tags)}, s.number(len(tags)), s.err
}

func (s shop) Offer(_ context.Context, buyer, sku string) (int, error) {
	return s.number(10*len(buyer) + len(sku)), s.err
}

func (s shop) Balance(ctx context.Context, _ string) (int, error) {
	return s.number(len(userOf(ctx))), s.err
}

func (s shop) Feed(_ context.Context, req *Request) (string, error) {
	if req == nil || req.Caller == nil {
		return s.text("anonymous"), s.err
	}
	return s.text(req.Address, req.Page), s.err
}

func (s shop) Stock(ctx context.Context, skus ...string) (map[string]int, error) {
	return s.Prices(ctx, "", skus, nil)
}

func (s shop) Prices(_ context.Context, _ string, skus Names, coupons []string) (map[string]int, error) {
	prices := map[string]int{}
	for _, sku := range skus {
		prices[sku] = s.number(len(sku) - len(coupons))
	}
	return prices, s.err
}

func day(n int) time.Time { return time.Date(1999, 1, n, 0, 0, 0, 0, time.UTC) }

func (s shop) Orders(_ context.Context, to time.Time, _ uint8, from time.Time) (orders []*Order, _ error) {
	for at := from; at.Before(to) && s.err == nil; at = at.AddDate(0, 0, 1) {
		orders = append(orders, &Order{at})
	}
	return orders, s.err
}

func (s shop) Shop(a, b, c, d, e string, n int, _ context.Context) (string, string, error) {
	return s.text(a, b, c), s.text(d, e, n), s.err
}

func (s shop) AMethodWhoseNameIsMuchLongerThanTheNameOfATableMayBe(context.Context) (int, error) {
	return s.number(48), s.err
}

func (s shop) Buy(context.Context, string, string, []string) error { panic("halfway") }

// Pay is applied, but its answer never comes.
func (s shop) Pay(ctx context.Context, _, _ string) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

type client struct {
	vendorsdk.Client
	*health
}

func (c client) Echo(_ context.Context, in *wrapperspb.StringValue, opts ...vendorsdk.CallOption) (*wrapperspb.StringValue, error) {
	return wrapperspb.String(c.text(in.GetValue(), len(opts))), c.err
}

func (c client) Count(_ context.Context, s, sub string) (int, error) {
	return c.number(strings.Count(s, sub)), c.err
}
