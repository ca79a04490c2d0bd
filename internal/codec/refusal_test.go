package codec_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

const secret = "4111-1111"

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one with %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("the error %q quotes the value", err)
	}
}

func refuses[T any](t *testing.T, opts *codec.Options, v T, parts ...string) {
	t.Helper()
	out, err := testrig.Must(codec.New[T](opts)).Append([]byte("kept"), v)
	wantError(t, err, parts...)
	if _, ok := errors.AsType[*codec.ValueError](err); !ok || string(out) != "kept" {
		t.Errorf("got %q and a %T", out, err)
	}
}

type (
	card struct {
		Number string
		Notify func()
		pin    int
		mu     sync.Mutex //nolint:unused // a zero lock is no obstacle
	}
	wallet struct {
		Cards  map[string][]*card
		Backup *card
		Owner  fmt.Stringer
	}
	link struct{ Next *link }

	// token shows no field, and marshals as it is told to.
	token struct{ text string }
	// quantity has a field that shows, so its marshalling is not trusted unasked.
	quantity struct {
		Unit  string
		count int
	}
	// sly has the methods of token, which know nothing of its other field.
	sly struct {
		token
		extra int
	}
)

func (k token) MarshalText() ([]byte, error) {
	switch k.text {
	case "fail":
		return nil, errors.New(secret)
	case "panic":
		panic(secret)
	}
	return []byte(k.text), nil
}

func (k *token) UnmarshalText(text []byte) error {
	if k.text = string(text); k.text == "unreadable" {
		panic(secret)
	}
	return nil
}

func (q quantity) MarshalJSON() ([]byte, error) {
	return json.Marshal(fmt.Sprint(q.count, " ", q.Unit))
}

func (q *quantity) UnmarshalJSON(text []byte) error {
	_, err := fmt.Sscan(strings.Trim(string(text), `"`), &q.count, &q.Unit)
	return err
}

func inWallet(c *card) wallet { return wallet{Cards: map[string][]*card{secret: {c}}} }

func TestARefusalNamesTheFieldAndAFixThatWorks(t *testing.T) {
	roundTrip(t, nil, inWallet(&card{Number: "1"}))

	hidden := inWallet(&card{pin: 7})
	refuses(t, nil, hidden, "codec_test.wallet.Cards[][].pin: the field is unexported", `codec.Include[codec_test.card]("pin")`)
	roundTrip(t, with(codec.Include[card]("pin")), hidden)

	binary := inWallet(&card{Number: secret + "\xff"})
	refuses(t, nil, binary, "Cards[][].Number", "UTF-8", `codec.EncodeField[codec_test.card]("Number", codec.Blob)`)
	roundTrip(t, with(codec.EncodeField[card]("Number", codec.Blob)), binary)

	keys := map[string]string{secret + "\xff": ""}
	refuses(t, nil, keys, "[key]", "codec.Encode[string](codec.Blob)")
	roundTrip(t, with(codec.Encode[string](codec.Blob)), keys)

	refuses(t, nil, []string{strings.Repeat("é", 50) + "\xff"}, "codec.Encode[[]string](codec.Blob)")
	roundTrip(t, with(codec.Encode[[]string](codec.Blob)), []string{"\xff"})

	refuses(t, nil, inWallet(&card{Notify: func() {}}), "Notify: a func", `codec.Skip[codec_test.card]("Notify")`)

	owned := wallet{Owner: time.Second}
	refuses(t, nil, owned, "Owner", "codec.Variant[fmt.Stringer, YourType]")
	refuses(t, with(codec.Variant[fmt.Stringer, time.Month]("month")), owned, `codec.Variant[fmt.Stringer, time.Duration]("duration")`)
	roundTrip(t, with(codec.Variant[fmt.Stringer, time.Duration]("duration")), owned)

	refuses[any](t, nil, []any{point{}}, `codec.Variant[any, codec_test.point]("point")`)
	roundTrip[any](t, with(codec.Variant[any, point]("point")), []any{point{1, 2}, "x"})

	refuses(t, nil, quantity{"kg", 3}, "codec.Encode[codec_test.quantity](codec.JSON)")
	roundTrip(t, with(codec.Encode[quantity](codec.JSON)), quantity{"kg", 3})

	zoned := netip.MustParseAddr("fe80::1%eth0")
	refuses(t, nil, zoned, "codec.Encode[netip.Addr](codec.Text)")
	roundTrip(t, with(codec.Encode[netip.Addr](codec.Text)), zoned)

	refuses[user](t, users, (*moderator)(nil), "nil pointer")
}

func TestEveryByteOfAStringIsChecked(t *testing.T) {
	c, buf := testrig.Must(codec.New[string](nil)), make([]byte, 0, 200)
	for size := 1; size < 80; size++ {
		text := strings.Repeat("abcdefghijklmnopqrstuvwxyz", 4)[:size]
		if got := testrig.Must(c.Decode(string(testrig.Must(c.Append(buf, text))))); got != text {
			t.Fatalf("got %q, want %q", got, text)
		}
		for i := range size {
			if _, err := c.Append(buf, text[:i]+"\x80"+text[i+1:]); err == nil {
				t.Fatalf("byte %d of %d is not checked", i, size)
			}
		}
	}
}

func TestMarshallersAreUsedOnlyWhenTheyCoverTheValue(t *testing.T) {
	roundTrip(t, nil, token{"a"})
	roundTrip(t, nil, sly{token: token{"a"}})
	refuses(t, nil, sly{token{"a"}, 1}, "extra")
}

// pan prints itself masked, as card numbers do.
type pan struct{ digits string }

func (p pan) MarshalText() ([]byte, error) { return []byte("****"), nil }

func (p *pan) UnmarshalText(text []byte) error {
	p.digits = string(text)
	return nil
}

// event keeps all that matters, though not in the same form.
type event struct {
	at   time.Time
	tags map[string][]int
	size *big.Int
}

func (e event) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{e.at, e.tags, cmp.Or(e.size, new(big.Int))})
}

func (e *event) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&e.at, &e.tags, &e.size})
}

func TestAMarshallerThatLosesDataIsNotUsedUnasked(t *testing.T) {
	type payment struct{ Card pan }
	refuses(t, nil, payment{pan{secret}}, "payment.Card", "same value back", `codec.Include[codec_test.pan]("digits")`, "codec.Encode[codec_test.pan](codec.Text)")
	var catalog codec.Catalog
	deploy[payment](t, &catalog, "t", nil)
	exact := deploy[payment](t, &catalog, "t", with(codec.Include[pan]("digits")))
	exact.serves(t, exact.save(t, payment{pan{secret}}), payment{pan{secret}})
	masked := deploy[payment](t, &catalog, "t", with(codec.Encode[pan](codec.Text)))
	masked.serves(t, masked.save(t, payment{pan{secret}}), payment{pan{"****"}})

	c := testrig.Must(codec.New[event](nil))
	for _, e := range []event{{}, {time.Now(), map[string][]int{"a": {1}}, big.NewInt(5)}} {
		if got := testrig.Must(c.Decode(string(testrig.Must(c.Append(nil, e))))); !got.at.Equal(e.at) || len(got.tags) != len(e.tags) {
			t.Errorf("got %v, want %v", got, e)
		}
	}
	refuses(t, nil, event{tags: map[string][]int{"\xff": nil}}, "same value back")
}

func TestAMarshallerCannotPanicOrLeak(t *testing.T) {
	refuses(t, nil, []token{{"fail"}}, "[]", "failed")
	refuses(t, nil, []*token{{"panic"}}, "[]", "panicked")
	refuses(t, nil, token{"\xff"}, "UTF-8")
	refuses(t, nil, token{"unreadable"}, "panicked")
	c := testrig.Must(codec.New[[]token](with(codec.Encode[token](codec.Text))))
	got, err := c.Decode(string(testrig.Must(c.Append(nil, []token{{"a"}, {"unreadable"}}))))
	if wantError(t, err, "panicked"); got != nil {
		t.Errorf("a half-filled value: %v", got)
	}
}

func TestCyclesAndLimitsAreRefused(t *testing.T) {
	ring := &link{}
	ring.Next = ring
	refuses(t, nil, ring, "link.Next.Next", "cycle", "codec.Skip")
	loop := map[string]any{}
	loop["self"] = loop
	refuses(t, nil, loop, "cycle")

	var chain *link
	for range codec.MaxDepth {
		chain = &link{chain}
	}
	roundTrip(t, nil, chain)
	refuses(t, nil, &link{chain}, "nested more than 1000")

	type fork struct{ Left, Right *fork }
	var doubling *fork
	for range 200 {
		doubling = &fork{doubling, doubling}
	}
	refuses(t, nil, doubling, "size limit")
	refuses(t, nil, make([]struct{}, 1<<30), "size limit")
	roundTrip(t, nil, make([]byte, codec.MaxValueBytes-4))
	refuses(t, nil, make([]byte, codec.MaxValueBytes-3), "size limit")
}

func TestTagsAndPathsApplyWhereTheySay(t *testing.T) {
	type tagged struct {
		Trace string      `lastgood:"-"`
		Body  string      `lastgood:"payload, blob"`
		Raw   []byte      `lastgood:",blob"`
		At    *time.Time  `lastgood:",timestamp"`
		Days  []time.Time `lastgood:",date"`
		Point point       `lastgood:",json"`
		count int         `lastgood:"count"`
	}
	late := time.Date(1969, 12, 31, 23, 30, 0, 1_500_000, time.FixedZone("", -3600))
	r := deploy[tagged](t, new(codec.Catalog), "t", nil)
	r.serves(t, r.save(t, tagged{"x", "\xff", []byte{1}, &late, []time.Time{late}, point{1, 2}, 3}), tagged{
		"", "\xff",
		[]byte{1},
		new(time.Date(1970, 1, 1, 0, 30, 0, 1e6, time.UTC)),
		[]time.Time{time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC)},
		point{1, 2},
		3,
	})

	// The override is written for wallet, and holds inside a wrapper of it.
	p := deploy[page[wallet]](t, new(codec.Catalog), "t", with(codec.Skip[wallet]("Cards.Number")))
	in, out := inWallet(&card{Number: secret}), inWallet(&card{})
	in.Backup, out.Backup = &card{Number: "b"}, &card{Number: "b"}
	p.serves(t, p.save(t, page[wallet]{Items: []wallet{in}}), page[wallet]{Items: []wallet{out}})
}

func TestCustomEncodings(t *testing.T) {
	parse := func(data []byte) (p point, err error) {
		_, err = fmt.Sscan(string(data), &p.X, &p.Y)
		return p, err
	}
	format := func(p point) ([]byte, error) { return fmt.Append(nil, p.X, p.Y), nil }
	byValue := &codec.Options{Encodings: []codec.Encoding{codec.Custom("xy", format, parse)}}
	byPointer := with(codec.Encode[*point](codec.Custom("xy v2",
		func(p *point) ([]byte, error) { return format(*p) },
		func(data []byte) (*point, error) { return new(testrig.Must(parse(data))), nil })))
	roundTrip(t, byValue, map[point]*point{{1, 2}: {3, 4}, {}: nil})
	roundTrip(t, byPointer, map[point]*point{{1, 2}: {3, 4}, {}: nil})

	_, err := testrig.Must(codec.New[point](byPointer)).Reader(testrig.Must(codec.New[point](byValue)).Layout())
	wantError(t, err, "stored as format xy and is now format xy v2")
}

func newError[T any](overrides ...codec.Override) error {
	_, err := codec.New[T](with(overrides...))
	return err
}

func TestWrongOptionsFailAtOnce(t *testing.T) {
	type (
		typo struct {
			A int `lastgood:",optinal"`
		}
		twice struct {
			A int `lastgood:"x"`
			B int `lastgood:"x"`
		}
		misfit struct {
			A int `lastgood:",date"`
		}
	)
	wantError(t, newError[typo](), "typo.A", `"optinal"`)
	wantError(t, newError[twice](), `stored name "x"`)
	wantError(t, newError[misfit](), "does not apply")
	wantError(t, newError[wallet](codec.Skip[wallet]("Cards.Numbr")), `card has no field "Numbr"`)
	wantError(t, newError[point](codec.Rename[point]("X", `a"; DROP`)), "letters, digits")
	wantError(t, newError[point](codec.Override{}), "empty")
	wantError(t, newError[point](codec.EncodeField[point]("X", nil)), "does not apply")
	wantError(t, newError[[]func()](), "a func cannot be stored")
	wantError(t, newError[user](), "codec.Variant[codec_test.user, YourType]")
	wantError(t, newError[user](codec.Variant[user, moderator]("m")), "implements")
	wantError(t, newError[user](codec.Variant[user, admin]("a"), codec.Variant[user, anonymous]("a")), "a type and a name each")
}

func TestASkippedFieldIsNotStoredByAnEncodingAroundIt(t *testing.T) {
	whole := codec.Encode[page[point]](codec.JSON)
	wantError(t, newError[page[point]](whole, codec.Skip[point]("X")), "encoded as a whole")
	wantError(t, newError[page[point]](whole, codec.Skip[page[point]]("Items.X")), "encoded as a whole")
}

func TestDecodedValuesShareNothingMutable(t *testing.T) {
	type answer struct {
		Bytes []byte
		Lists [][]int
	}
	c := testrig.Must(codec.New[answer](nil))
	data := string(testrig.Must(c.Append(nil, answer{[]byte{1}, [][]int{{1}, {2}}})))
	first := testrig.Must(c.Decode(data))
	first.Bytes[0], first.Lists[0] = 9, append(first.Lists[0], 9)
	if second := testrig.Must(c.Decode(data)); second.Bytes[0] != 1 || first.Lists[1][0] != 2 {
		t.Errorf("got %v and %v", first, second)
	}
}
