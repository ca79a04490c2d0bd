package codec_test

import (
	"context"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func distinct[K any](t *testing.T, keys ...K) {
	t.Helper()
	seen := map[string]int{}
	for i, key := range keys {
		if j, ok := seen[keyOf(key)]; ok {
			t.Errorf("%#v and %#v have one key", keys[j], key)
		}
		seen[keyOf(key)] = i
	}
}

func TestKeysCoverEveryField(t *testing.T) {
	type request struct {
		A, B   string
		Trace  string    `lastgood:"-"`
		At     time.Time `lastgood:",date"`
		Skip   string    `json:"-"`
		Zero   float64   `lastgood:",optional"`
		tenant *string
	}
	at := time.Unix(0, 0).UTC()
	distinct(t, request{}, request{A: "ab"}, request{A: "a", B: "b"}, request{A: "\xff"}, request{A: "\xfe"}, request{Trace: "x"}, request{Skip: "x"},
		request{At: at}, request{At: at.Add(1)}, request{At: at.In(time.FixedZone("", 60))}, request{Zero: math.Copysign(0, -1)},
		request{tenant: new("")}, request{tenant: new("x")})
	distinct(t, nil, [][]string{}, [][]string{nil}, [][]string{{}}, [][]string{{""}}, [][]string{{"a"}, {"b"}}, [][]string{{"a", "b"}})
	distinct[any](t, nil, 1, int64(1), uint(1), 1.0, "1", []byte("1"), []any{1}, time.Duration(1), true)
	distinct(t, netip.MustParseAddr("fe80::1%a"), netip.MustParseAddr("fe80::1%b"))
	distinct(t, netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("10.0.0.0/9"))
	distinct(t, quantity{"kg", 1}, quantity{"kg", 2})
	distinct(t, nil, time.UTC, time.Local, testrig.Must(time.LoadLocation("Europe/Paris")), testrig.Must(time.LoadLocation("Europe/Berlin")))
}

func TestKeysSurviveHarmlessChanges(t *testing.T) {
	type (
		Who     struct{ User string }
		renamed struct {
			N int32 `lastgood:"number"`
			Who
			Filter struct {
				Tags []string `lastgood:",optional"`
				Min  int
			} `lastgood:",optional"`
			Currency  string
			RequestID string
		}
	)
	overrides := []codec.Override{codec.Optional[renamed]("Currency"), codec.Skip[renamed]("RequestID")}
	key, want := renamed{N: 7, Who: Who{"ann"}, RequestID: "r"}, keyOf(offerKey{"ann", 7})
	if got := keyOf(&key, overrides...); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if key.Currency = "EUR"; keyOf(key, overrides...) == want {
		t.Error("an optional field that is set is not in the key")
	}
	if now := time.Now(); keyOf(now) != keyOf(now.Round(0)) {
		t.Error("the monotonic clock is in the key")
	}
}

func keyError[K any](key K) error {
	_, err := testrig.Must(codec.NewKey[K](nil)).Append(nil, key)
	return err
}

func TestAKeyThatCannotBeCoveredIsRefused(t *testing.T) {
	type request struct {
		ctx    context.Context
		Filter func()
	}
	wantError(t, keyError(request{ctx: t.Context()}), "request.ctx", `codec.Skip[codec_test.request]("ctx")`)
	wantError(t, keyError(request{Filter: func() {}}), "request.Filter")
	wantError(t, keyError(map[string]any{secret: point{}}), "codec.Variant[any, codec_test.point]")
	wantError(t, keyError(strings.Repeat("x", codec.MaxKeyBytes)), "size limit")
	wantError(t, keyError(make([]struct{}, 1<<30)), "size limit")
	ring := &link{}
	ring.Next = ring
	wantError(t, keyError(ring), "cycle")
}
