package codec_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/store/storeutil"
)

func with(overrides ...codec.Override) *codec.Options { return &codec.Options{Overrides: overrides} }

// release is one build of a service with one method.
type release[T any] struct {
	*codec.Codec[T]
	plan    *codec.Plan
	binding *codec.Binding
}

var stringKey = testrig.Must(codec.NewKey[string](nil)).Layout()

func method[T any](table string, opts *codec.Options) codec.Method {
	return codec.Method{Table: table, Key: stringKey, Value: testrig.Must(codec.New[T](opts)).Layout()}
}

// deploy migrates a catalogue, which it passes through its text as a store would.
func deploy[T any](t *testing.T, catalog *codec.Catalog, table string, opts *codec.Options) release[T] {
	t.Helper()
	plan := codec.NewPlan(*catalog, []codec.Method{method[T](table, opts)})
	if err := plan.Err(); err != nil {
		t.Fatal(err)
	}
	checkSteps(t, catalog.Schema, plan.Steps)
	if err := catalog.UnmarshalText(testrig.Must(plan.Catalog.MarshalText())); err != nil {
		t.Fatal(err)
	}
	return release[T]{testrig.Must(codec.New[T](opts)), plan, plan.Methods[0].Binding}
}

// checkSteps holds steps to the rules by which the stores accept them.
func checkSteps(t *testing.T, schema codec.Schema, steps []codec.Step) {
	t.Helper()
	for _, step := range steps {
		var err error
		if schema, err = storeutil.Apply(schema, step); err != nil {
			t.Fatal(err)
		}
	}
}

// stored is a cell and the saved form of its layout.
type stored struct{ cell, layout []byte }

func (r release[T]) save(t *testing.T, v T) stored {
	t.Helper()
	data, err := r.Append(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	value := testrig.Must(r.binding.Convert(nil, string(data)))
	layout := r.binding.Layout()
	return stored{codec.Cell{Layout: layout.ID(), Time: 1, Value: value}.Append(nil), testrig.Must(json.Marshal(layout))}
}

func (r release[T]) load(s stored) (v T, err error) {
	var layout codec.Layout
	if err := json.Unmarshal(s.layout, &layout); err != nil {
		return v, err
	}
	reader, err := r.Reader(&layout)
	if err != nil {
		return v, err
	}
	return reader.Decode(string(testrig.Must(codec.ParseCell(s.cell)).Value))
}

func (r release[T]) serves(t *testing.T, s stored, want T) {
	t.Helper()
	if got, err := r.load(s); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v\nwant %#v", got, err, want)
	}
}

func roundTrip[T any](t *testing.T, opts *codec.Options, values ...T) {
	t.Helper()
	r := deploy[T](t, new(codec.Catalog), "answers", opts)
	for _, v := range values {
		r.serves(t, r.save(t, v), v)
	}
}

type (
	page[T any] struct {
		Items []T
		Next  *string
	}
	tree struct {
		Label string
		Kids  []*tree
	}
	nest    []nest
	point   struct{ X, Y int }
	UUID    [16]byte
	day     time.Time
	audit   struct{ ID, By string }
	Extra   struct{ Note string }
	invoice struct {
		audit
		*Extra
		ID int
		time.Time
	}

	user       interface{ isUser() }
	anonymous  struct{}
	registered struct {
		ID   int64
		Name string
	}
	moderator struct {
		ID     int64
		Forums []string
	}
	admin struct{ Token *string }
)

func (anonymous) isUser()  {}
func (registered) isUser() {}
func (*moderator) isUser() {}
func (admin) isUser()      {}

var users = with(
	codec.Variant[user, anonymous]("anonymous"), codec.Variant[user, registered]("registered"),
	codec.Variant[user, *moderator]("moderator"), codec.Variant[user, admin]("admin"),
)

func TestScalarsComeBackExactly(t *testing.T) {
	roundTrip(t, nil, false, true)
	roundTrip[int8](t, nil, math.MinInt8, -1, 0, math.MaxInt8)
	roundTrip[int16](t, nil, math.MinInt16, math.MaxInt16)
	roundTrip[int32](t, nil, math.MinInt32, math.MaxInt32)
	roundTrip(t, nil, math.MinInt, -1, 0, math.MaxInt)
	roundTrip[uint8](t, nil, 0, 128, 255)
	roundTrip[uint16](t, nil, 0, math.MaxUint16)
	roundTrip[uint32](t, nil, 0, math.MaxUint32)
	roundTrip[uint64](t, nil, 0, 127, 128, 1<<63-1, 1<<63, math.MaxUint64)
	roundTrip[uint](t, nil, 0, math.MaxUint)
	roundTrip[float32](t, nil, 0.1, math.MaxFloat32)
	roundTrip(t, nil, 0.1, math.Inf(-1), math.SmallestNonzeroFloat64)
	roundTrip[complex64](t, nil, 1+2i)
	roundTrip(t, nil, 0.1-2i)
	roundTrip(t, nil, "", "Привет\x00")
	roundTrip(t, nil, nil, []byte{}, []byte{0xff})
	roundTrip(t, nil, [3]byte{1, 2, 3})
	roundTrip(t, nil, UUID{15: 1})
	roundTrip(t, nil, -time.Hour)
	roundTrip(t, nil, nil, net.IP{}, net.IP{10, 0, 0, 1}, net.ParseIP("10.0.0.1"))
	roundTrip(t, nil, netip.Addr{}, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("::ffff:10.0.0.1"))
	roundTrip(t, nil, netip.Prefix{}, netip.MustParsePrefix("10.0.0.0/8"))
	roundTrip(t, nil, nil, new(big.Int), big.NewInt(-128), big.NewInt(-129), big.NewInt(128), new(big.Int).Lsh(big.NewInt(-3), 200))
	roundTrip(t, nil, big.NewRat(-1, 3), big.NewRat(4, 1))
	roundTrip(t, nil, new(big.Float).SetPrec(200).SetFloat64(0.1))
}

func TestTimesKeepTheirNanosecondsAndZone(t *testing.T) {
	at := time.Date(2024, 3, 9, 12, 0, 0, 123456789, time.UTC)
	roundTrip(t, nil, time.Time{}, at, at.Truncate(time.Second), at.Local(), at.AddDate(-300, 0, 0), at.AddDate(20000, 0, 0),
		at.In(time.FixedZone("", -90)), at.In(time.FixedZone("CET", 3600)), at.In(time.FixedZone("Europe/Paris", 5)))
	roundTrip(t, nil, day(at))

	at = at.In(testrig.Must(time.LoadLocation("America/New_York")))
	c := testrig.Must(codec.New[time.Time](nil))
	got := testrig.Must(c.Decode(string(testrig.Must(c.Append(nil, at)))))
	if got, want := got.AddDate(0, 0, 2).String(), at.AddDate(0, 0, 2).String(); got != want {
		t.Errorf("across a change of the clocks: got %s, want %s", got, want)
	}
}

func TestNilAndEmptyStayDistinct(t *testing.T) {
	roundTrip(t, nil, nil, new(0))
	roundTrip(t, nil, nil, new(*int), new(new(0)))
	roundTrip(t, nil, nil, new([]int), &[]int{})
	roundTrip(t, nil, nil, []string{}, []string{""})
	roundTrip(t, nil, nil, []*point{}, []*point{nil, {}})
	roundTrip(t, nil, [][]byte{nil, {}})
	roundTrip(t, nil, nil, map[string]string{}, map[string]string{"b": "1", "a": ""})
	roundTrip(t, nil, map[string][]int{"nil": nil, "empty": {}})
	roundTrip(t, nil, nil, map[int]struct{}{}, map[int]struct{}{-1: {}, 7: {}})
	roundTrip(t, nil, nil, &page[int]{}, &page[int]{Items: []int{}})
	roundTrip(t, nil, nil, &struct{}{})
	roundTrip(t, nil, []struct{}{{}, {}})
}

func TestCompositesComeBackExactly(t *testing.T) {
	roundTrip(t, nil, page[point]{Items: []point{{1, 2}}, Next: new("n")})
	roundTrip(t, nil, map[point][2]string{{1, 2}: {"a", "b"}, {2, 1}: {}})
	roundTrip(t, nil, map[[2]float64]bool{{1, 2}: true})
	roundTrip(t, nil, tree{"a", []*tree{{"b", []*tree{{Label: "c"}, nil}}}})
	roundTrip(t, nil, nest{nil, {}, {{nil}}})
	roundTrip(t, nil, invoice{}, invoice{audit{"a", "b"}, &Extra{"n"}, 7, time.Unix(5, 0).UTC()})
	roundTrip[user](t, users, nil, anonymous{}, registered{1, "a"}, &moderator{2, []string{"f"}}, admin{}, admin{new("t")})
	roundTrip(t, users, map[user][]user{anonymous{}: {nil, admin{}}, registered{}: nil})

	var document any
	if err := json.Unmarshal([]byte(`{"a":[1.5,null,true,"x",{}],"b":[]}`), &document); err != nil {
		t.Fatal(err)
	}
	roundTrip(t, nil, nil, document, any(json.Number("1e400")), any(int64(1)), any(1), any([]any(nil)), any("\xff"))
}
