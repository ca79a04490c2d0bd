package golden

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// This file is the program that wrote the stores in testdata/format1. Its types,
// keys and answers are as fixed as those stores are.

type offerKey struct {
	Product string
	Months  int
}

type offer struct {
	Title   string
	Rate    float64
	Limit   *big.Int
	Valid   time.Time
	Notice  time.Duration
	Issuer  netip.Addr
	Terms   []term
	Labels  map[string]int32
	Regions map[string]struct{}
	Logo    []byte
	Better  *offer
}

type term struct {
	Text     string
	Required bool
}

type payment struct {
	At    time.Time
	Cents int64
}

var (
	loan = offer{
		Title: "Prêt à 3 ans", Rate: 4.25, Limit: new(big.Int).Lsh(big.NewInt(3), 70),
		Valid:  time.Date(2031, 5, 6, 7, 8, 9, 123456789, time.FixedZone("", 19800)),
		Notice: 36 * time.Hour, Issuer: netip.MustParseAddr("2001:db8::1"),
		Terms: []term{{"income", true}, {"", false}}, Labels: map[string]int32{"a": -1, "b": 2},
		Regions: map[string]struct{}{"north": {}}, Logo: []byte{0, 255}, Better: &offer{Title: "gold", Terms: []term{}},
	}
	prices = map[int]string{1: "one", 2: "", 3: "three"}

	// There are more payments than one page holds.
	firstPayment = time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC)
	payments     = func() (all []payment) {
		for i := range 200 {
			all = append(all, payment{firstPayment.Add(time.Duration(i) * 7 * time.Hour), int64(i * i)})
		}
		return all
	}()

	// Every bubble starts at epoch.
	epoch                = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	purgedAt, answeredAt = epoch.Add(10 * time.Second), epoch.Add(20 * time.Second)

	errDown = busy{}
)

// busy leads to a fallback without tripping a breaker.
type busy struct{}

func (busy) Error() string   { return "slow down" }
func (busy) StatusCode() int { return http.StatusTooManyRequests }

type userKey struct{}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A bank has one method of each kind. Its backend is down unless up is set.
type bank struct {
	*testing.T
	up       bool
	prefix   string
	cache    *middleware.Cache
	offers   *middleware.Method[offerKey, offer]
	balances *middleware.Method[string, int64]
	prices   *middleware.Batch[int, string]
	payments *middleware.Interval[string, payment]
	web      *httpclient.Transport
}

var secret = []byte("the golden secret")

// eachBank runs use for a bank with the default options, and one with a secret
// and encryption, which share the store.
func eachBank(t *testing.T, open func() store.Store, use func(*bank)) {
	perUser := middleware.PerUser(func(ctx context.Context) string { return ctx.Value(userKey{}).(string) })
	for i, opts := range []middleware.Options{
		{OldSecrets: [][]byte{secret}},
		{Secret: secret, EncryptionKeys: [][]byte{bytes.Repeat([]byte{7}, 32)}},
	} {
		opts.ReadinessSamples, opts.Logger = -1, slog.New(slog.NewTextHandler(t.Output(), nil))
		b := &bank{T: t, prefix: []string{"plain_", "sealed_"}[i], cache: testrig.Must(middleware.New(open(), &opts))}
		t.Cleanup(func() { testrig.Check(t, b.cache.Close()) })
		b.offers = testrig.Must(middleware.NewMethod[offerKey, offer](b.cache, b.prefix+"offers", middleware.Shared(), nil))
		b.balances = testrig.Must(middleware.NewMethod[string, int64](b.cache, b.prefix+"balances", perUser, nil))
		b.prices = testrig.Must(middleware.NewBatch[int, string](b.cache, b.prefix+"prices", middleware.Shared(), nil))
		b.payments = testrig.Must(middleware.NewInterval[string](b.cache, b.prefix+"payments", perUser, func(p payment) time.Time { return p.At }, nil))
		b.web = testrig.Must(httpclient.New(b.cache, b.prefix+"web", middleware.Shared(), roundTripper(b.serve), nil))
		use(b)
	}
}

func (b *bank) as(user string) context.Context {
	return context.WithValue(b.Context(), userKey{}, user)
}

// answer is a backend func that gives v.
func answer[K, V any](b *bank, v V) func(context.Context, K) (V, error) {
	return func(context.Context, K) (none V, _ error) {
		if !b.up {
			return none, errDown
		}
		return v, nil
	}
}

func (b *bank) serve(req *http.Request) (*http.Response, error) {
	body := `{"language":"` + req.Header.Get("Accept-Language") + `"}`
	return answer[int](b, &http.Response{ //nolint:bodyclose // its receiver does
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}, "Etag": {`"v1"`}},
		Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
	})(req.Context(), 0)
}

// An entry is one call, and the answer that it must get.
type entry struct {
	name string
	want any
	call func() (any, middleware.Result, error)
}

func (b *bank) offer(key offerKey, o offer) entry {
	return entry{fmt.Sprint("offer ", key), o, func() (any, middleware.Result, error) {
		return b.offers.Do(b.Context(), key, answer[offerKey](b, o))
	}}
}

func (b *bank) balance(user string, cents int64) entry {
	return entry{"balance of " + user, cents, func() (any, middleware.Result, error) {
		return b.balances.Do(b.as(user), "savings", answer[string](b, cents))
	}}
}

func (b *bank) history(user, account string, items []payment) entry {
	return entry{"payments of " + user + " in " + account, items, func() (any, middleware.Result, error) {
		got, res, err := b.payments.Do(b.as(user), account, firstPayment, epoch, func(ctx context.Context, _ string, _, _ time.Time) ([]payment, error) {
			return answer[int](b, items)(ctx, 0)
		})
		return got, res.Result, err
	}}
}

func (b *bank) page(language string) entry {
	return entry{"page in " + language, `200 application/json "v1" {"language":"` + language + `"}`, func() (any, middleware.Result, error) {
		req := testrig.Must(http.NewRequestWithContext(b.Context(), http.MethodGet, "https://bank.invalid/rates?day=1", nil))
		req.Header.Set("Accept-Language", language)
		resp, err := b.web.RoundTrip(req)
		if err != nil {
			return nil, middleware.Result{}, err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		return fmt.Sprintf("%d %s %s %s", resp.StatusCode, resp.Header.Get("Content-Type"), resp.Header.Get("Etag"), body), httpclient.ResultOf(resp), err
	}}
}

func (b *bank) kept() []entry {
	return []entry{
		b.offer(offerKey{"loan", 36}, loan), b.offer(offerKey{}, offer{}),
		b.balance("ann", 1200), b.balance("bob", -5),
		{"prices", prices, func() (any, middleware.Result, error) {
			return b.prices.Do(b.Context(), []int{1, 2, 3}, answer[[]int](b, prices))
		}},
		b.history("ann", "savings", payments), b.history("ann", "quiet", []payment{}),
		b.page("en"), b.page("fr"),
	}
}

func (b *bank) purged() entry { return b.offer(offerKey{"purged", 1}, loan) }

func (b *bank) deleted() []entry {
	return []entry{
		b.offer(offerKey{"forgotten", 1}, loan), b.history("ann", "forgotten", payments[:2]),
		b.balance("erased", 1), b.history("erased", "savings", payments[:2]),
	}
}

func writeFormat1(t *testing.T, open func() store.Store) {
	ctx := t.Context()
	var banks []*bank
	eachBank(t, open, func(b *bank) {
		testrig.Check(t, b.cache.Init(ctx))
		b.up, banks = true, append(banks, b)
	})
	at := func(when time.Time, entries func(*bank) []entry) {
		time.Sleep(time.Until(when))
		for _, b := range banks {
			for _, e := range entries(b) {
				_, _, err := e.call()
				testrig.Check(t, err)
			}
		}
		for _, b := range banks {
			testrig.Check(t, b.cache.Flush(ctx))
		}
	}
	at(purgedAt, func(b *bank) []entry { return append(b.deleted(), b.purged()) })
	at(answeredAt, (*bank).kept)
	for _, b := range banks {
		testrig.Check(t, errors.Join(
			b.offers.Forget(ctx, offerKey{"forgotten", 1}),
			b.payments.Forget(b.as("ann"), "forgotten"),
			b.cache.EraseUser(ctx, "erased"),
			b.cache.Purge(ctx, b.prefix+"offers", purgedAt, purgedAt.Add(time.Second)),
			b.cache.SetMode(ctx, b.prefix+"prices", middleware.ModeReversed, 48*time.Hour),
		))
	}
}

func (b *bank) wantServed(e entry, age time.Duration) {
	b.Helper()
	got, res, err := e.call()
	if err != nil || res.Origin != middleware.Fallback || res.Age != age {
		b.Errorf("%s%s: got %+v and error %v, want a fallback aged %v", b.prefix, e.name, res, err, age)
	}
	exact := cmp.Options{
		cmp.Comparer(func(a, b *big.Int) bool { return a.String() == b.String() }),
		cmp.Comparer(func(a, b netip.Addr) bool { return a == b }),
		cmp.Comparer(func(a, b time.Time) bool { return a.String() == b.String() }),
	}
	if diff := cmp.Diff(e.want, got, exact); diff != "" {
		b.Errorf("%s%s (-want +got):\n%s", b.prefix, e.name, diff)
	}
}

func (b *bank) wantMissing(entries ...entry) {
	b.Helper()
	for _, e := range entries {
		if got, _, err := e.call(); !errors.Is(err, errDown) {
			b.Errorf("%s%s: got %v and error %v, want the backend's error", b.prefix, e.name, got, err)
		}
	}
}

func readFormat1(t *testing.T, open func() store.Store) {
	ctx := t.Context()
	time.Sleep(24 * time.Hour)
	var banks []*bank
	eachBank(t, open, func(b *bank) {
		banks = append(banks, b)
		plan := testrig.Must(b.cache.Plan(ctx))
		if len(plan.Steps) > 0 || len(plan.Warnings) > 0 || plan.Err() != nil {
			t.Errorf("this release would change the store:\n%v", plan)
		}
		testrig.Check(t, b.cache.Init(ctx))
		for _, e := range b.kept() {
			b.wantServed(e, time.Since(answeredAt))
		}
		b.wantMissing(append(b.deleted(), b.purged())...)

		stats := b.cache.Stats().Methods
		if mode, purged := stats[b.prefix+"prices"].Mode, stats[b.prefix+"offers"].Unusable["purged"]; mode != middleware.ModeReversed || purged != 1 {
			t.Errorf("%s: the mode is %s, and %d answers were found purged", b.prefix, mode, purged)
		}
		if listed := len(testrig.Must(b.cache.Status(ctx))); listed != 2*len(stats) {
			t.Errorf("the catalogue lists %d methods, want %d", listed, 2*len(stats))
		}
	})

	// The store must also take this release's writes.
	for _, b := range banks {
		newer := b.balance("bob", 99)
		b.up = true
		_, _, err := newer.call()
		b.up = false
		saved := time.Now()
		testrig.Check(t, errors.Join(err, b.cache.Flush(ctx)))
		b.wantServed(newer, time.Since(saved))
	}
	testrig.Check(t, banks[0].cache.EraseUser(ctx, "ann"))
	for _, b := range banks {
		b.wantMissing(b.balance("ann", 0), b.history("ann", "quiet", nil))
	}
}
