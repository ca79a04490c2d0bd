package lastgoodtest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/codec/protobuf"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/lastgoodtest"
	"github.com/lastgood/lastgood/middleware"
)

// A witness is a test whose failures are kept instead of reported.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Error(args ...any)                 { w.failure += fmt.Sprintln(args...) }
func (w *witness) Errorf(format string, args ...any) { w.Error(fmt.Sprintf(format, args...)) }
func (w *witness) Fatalf(format string, args ...any) { w.Fatal(fmt.Sprintf(format, args...)) }
func (w *witness) Fatal(args ...any) {
	w.Error(args...)
	runtime.Goexit()
}

// wantFailure checks that test fails with all the words, or passes if none is given.
func wantFailure(t *testing.T, test func(testing.TB), words ...string) {
	t.Helper()
	w, done := &witness{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(w)
	}()
	<-done
	if len(words) == 0 && w.failure != "" {
		t.Errorf("want a pass, got: %s", w.failure)
	}
	for _, word := range words {
		if !strings.Contains(w.failure, word) {
			t.Errorf("want a failure with %q, got: %q", word, w.failure)
		}
	}
}

func live(context.Context, string) (string, error) { return "live", nil }

func TestOutageCoversTheNamedMethodsUntilItEnds(t *testing.T) {
	cache := lastgoodtest.NewCache(t, nil)
	var methods []*middleware.Method[string, string]
	for _, name := range []string{"a", "b"} {
		m := testrig.Must(middleware.NewMethod[string, string](cache, name, middleware.Shared(), nil))
		lastgoodtest.Seed(t.Context(), t, m, "key", "stored", time.Hour)
		methods = append(methods, m)
	}
	want := func(answers string) {
		t.Helper()
		if got := testrig.Must(methods[0].Wrap(live)(t.Context(), "key")) + " " + testrig.Must(methods[1].Wrap(live)(t.Context(), "key")); got != answers {
			t.Errorf("got %q, want %q", got, answers)
		}
		for _, m := range methods {
			lastgoodtest.Seed(t.Context(), t, m, "key", "stored", time.Hour)
		}
	}
	want("live live")
	end := lastgoodtest.Outage(t, cache, "b")
	want("live stored")
	end()
	want("live live")
	t.Run("a subtest's outage ends with it", func(t *testing.T) {
		lastgoodtest.Outage(t, cache)
		end() // a second call does nothing
		want("stored stored")
		if _, _, err := methods[0].Do(t.Context(), "unseen", live); !errors.Is(err, breaker.ErrOpen) {
			t.Errorf("a miss gave %v", err)
		}
	})
	want("live live")
}

func TestAnswersAgeUnderFakeTime(t *testing.T) {
	const day = 24 * time.Hour
	synctest.Test(t, func(t *testing.T) {
		cache := lastgoodtest.NewCache(t, &middleware.Options{MemoryBytes: 1 << 20})
		m := testrig.Must(middleware.NewMethod[string, string](cache, "m", middleware.Shared(), &middleware.MethodOptions{Retention: 100 * day}))
		testrig.Must(m.Wrap(live)(t.Context(), "asked"))
		lastgoodtest.Seed(t.Context(), t, m, "seeded", "old", 50*day)
		lastgoodtest.Outage(t, cache)
		time.Sleep(40 * day)
		for key, age := range map[string]time.Duration{"asked": 40 * day, "seeded": 90 * day} {
			if _, res, err := m.Do(t.Context(), key, live); err != nil || res.Origin != middleware.Fallback || res.Age != age {
				t.Errorf("%s: got %+v, %v", key, res, err)
			}
		}
		time.Sleep(11 * day)
		if got, _, err := m.Do(t.Context(), "seeded", live); !errors.Is(err, breaker.ErrOpen) {
			t.Errorf("past its retention: got %q, %v", got, err)
		}
	})
}

func TestMisuseFailsTheTestWithTheCause(t *testing.T) {
	cache := lastgoodtest.NewCache(t, nil)
	wantFailure(t, func(t testing.TB) { lastgoodtest.NewCache(t, &middleware.Options{MemoryBytes: -1}) }, "MemoryBytes")
	wantFailure(t, func(t testing.TB) { lastgoodtest.Outage(t, cache) }, "no methods")
	m := testrig.Must(middleware.NewMethod[string, string](cache, "balance", middleware.PerUser(func(context.Context) string { return "" }), nil))
	wantFailure(t, func(t testing.TB) { lastgoodtest.Outage(t, cache, "balances") }, `"balances"`, `"balance"`)
	wantFailure(t, func(t testing.TB) { lastgoodtest.Seed(t.Context(), t, m, "k", "v", 0) }, "no user")
	wantFailure(t, func(t testing.TB) { lastgoodtest.Seed(t.Context(), t, m, "k", "v", -time.Hour) }, "how long ago")
}

// Rounded has a marshalling pair that loses what it should keep.
type Rounded struct{ cents int }

func (r Rounded) MarshalText() ([]byte, error) { return fmt.Append(nil, r.cents/100), nil }

func (r *Rounded) UnmarshalText(text []byte) error {
	_, err := fmt.Sscan(string(text), &r.cents)
	r.cents *= 100
	return err
}

func TestRoundTripPassesExactValuesAndNamesWhatIsLost(t *testing.T) {
	type exact struct {
		When  time.Time
		Ratio float64
		Big   *big.Int
		Zero  *big.Int
		Addr  netip.Addr
		Tags  map[string][]int
		Price Rounded
	}
	five := big.NewInt(5)
	lastgoodtest.CheckRoundTrip(t, exact{
		time.Now(), math.NaN(), new(big.Int).Lsh(five, 200), new(big.Int).Sub(five, five),
		netip.MustParseAddr("::1"),
		map[string][]int{"nil": nil, "empty": {}},
		Rounded{300},
	}, nil)
	message := testrig.Must(structpb.NewStruct(map[string]any{"tier": "gold"}))
	proto.Size(message) // fills in what the message keeps for itself
	lastgoodtest.CheckRoundTrip(t, message, &codec.Options{Encodings: []codec.Encoding{protobuf.Encoding{}}})

	type card struct {
		Holder string
		PAN    string
		cvv    int
	}
	skip := &codec.Options{Overrides: []codec.Override{codec.Skip[card]("PAN")}}
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRoundTrip(t, card{Holder: "Ann"}, skip) })
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRoundTrip(t, card{PAN: "4111"}, skip) }, "would differ", "PAN")
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRoundTrip(t, card{cvv: 1}, nil) }, "cannot store", "card.cvv")
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRoundTrip(t, exact{Price: Rounded{399}}, nil) }, "Price")
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRoundTrip(t, card{}, nil) }, "proves nothing")
}
