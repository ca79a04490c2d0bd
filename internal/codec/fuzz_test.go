package codec_test

import (
	"encoding/binary"
	"encoding/json"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

type everything struct {
	Flag    bool
	Small   [2]uint16
	Count   uint64
	Wave    complex64
	At      time.Time
	Day     *time.Time `lastgood:",date"`
	Big     *big.Int
	IP      net.IP
	Addr    netip.Addr
	ID      UUID
	Labels  map[string]string
	Index   map[any][]byte
	Set     map[point]struct{}
	Users   []user
	Tree    *tree
	Nest    nest
	Token   token
	Comment string `lastgood:",optional"`
}

var filled = everything{
	true,
	[2]uint16{1, 2},
	1 << 63, 1i, time.Unix(1, 2).In(time.FixedZone("X", 3)), new(time.Unix(0, 0).UTC()), big.NewInt(-300),
	net.IP{1, 2, 3, 4},
	netip.IPv6Loopback(),
	UUID{1},
	map[string]string{"a": "b"},
	map[any][]byte{"k": {1}, 1.5: nil},
	map[point]struct{}{{1, 2}: {}},
	[]user{anonymous{}, nil, &moderator{1, []string{"f"}}},
	&tree{"a", []*tree{nil, {}}},
	nest{{}, nil},
	token{"t"},
	"c",
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// inProportion allows for what the first use of a type, and the runtime, allocate.
func inProportion(t *testing.T, input int, f func()) {
	t.Helper()
	if got := allocated(f); got > 1<<20+200*uint64(input) {
		t.Errorf("%d bytes allocated for %d of input", got, input)
	}
}

func checkDecode(t *testing.T, c *codec.Codec[everything], r *codec.Reader[everything], data []byte) {
	t.Helper()
	v, err := r.Decode(string(data))
	if err != nil {
		if !reflect.ValueOf(v).IsZero() {
			t.Errorf("a half-filled value for %x", data)
		}
		return
	}
	if again, err := c.Append(nil, v); err == nil {
		if _, err := c.Decode(string(again)); err != nil {
			t.Errorf("the value of %x does not read back: %v", data, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	c := testrig.Must(codec.New[everything](users))
	r := testrig.Must(c.Reader(c.Layout()))
	f.Add(testrig.Must(c.Append(nil, filled)))
	f.Add(testrig.Must(c.Append(nil, everything{})))
	f.Fuzz(func(t *testing.T, data []byte) {
		inProportion(t, len(data), func() { checkDecode(t, c, r, data) })
		_, _ = codec.ParseCell(data) // it must not panic
	})
}

func FuzzLayout(f *testing.F) {
	c := testrig.Must(codec.New[everything](users))
	older := testrig.Must(codec.New[everything](with(append(users.Overrides[:3:3], codec.Skip[everything]("Comment"))...)))
	f.Add([]byte(older.Layout().String()), testrig.Must(older.Append(nil, filled)))
	f.Add([]byte(`[{"kind":"struct","members":[{"name":"value","type":1}]},{"kind":"list","members":[{"name":"[]","type":1}]}]`), []byte{})
	methods := []codec.Method{method[everything]("t", users)}
	schema := codec.NewPlan(codec.Catalog{}, methods).Catalog.Schema
	f.Fuzz(func(t *testing.T, text, data []byte) {
		var layout, again codec.Layout
		var err error
		inProportion(t, len(text), func() { err = json.Unmarshal(text, &layout) })
		if err != nil || layout.String() == "" {
			return
		}
		if err := json.Unmarshal([]byte(layout.String()), &again); err != nil || again.ID() != layout.ID() {
			t.Errorf("%v does not read back: %v", &layout, err)
		}
		if r, err := c.Reader(&layout); err == nil {
			checkDecode(t, c, r, data)
		}
		codec.NewPlan(codec.Catalog{Schema: schema, Releases: map[string][]codec.Release{"t": {{Key: &layout, Value: &layout}}}}, methods)
	})
}

func FuzzCatalog(f *testing.F) {
	methods := []codec.Method{method[[]point]("t", nil)}
	f.Add(testrig.Must(codec.NewPlan(codec.Catalog{}, methods).Catalog.MarshalText()))
	f.Fuzz(func(t *testing.T, text []byte) {
		var catalog, again codec.Catalog
		if catalog.UnmarshalText(text) != nil {
			return
		}
		if err := again.UnmarshalText(testrig.Must(catalog.MarshalText())); err != nil {
			t.Errorf("the catalogue does not read back: %v", err)
		}
		codec.NewPlan(catalog, methods) // it must not panic
	})
}

func TestDamagedBytesAreAnErrorAndNeverAHalfFilledValue(t *testing.T) {
	c := testrig.Must(codec.New[everything](users))
	r := testrig.Must(c.Reader(c.Layout()))
	data := testrig.Must(c.Append(nil, filled))
	for i, b := range data {
		if _, err := c.Decode(string(data[:i])); err == nil {
			t.Errorf("the first %d bytes pass for a value", i)
		}
		for _, wrong := range []byte{0, b - 1, b + 1, 0x7f, 0xff} {
			data[i] = wrong
			checkDecode(t, c, r, data)
		}
		data[i] = b
	}
	_, err := c.Decode(string(data) + "\x00")
	wantError(t, err, "do not match")
}

func TestFalseCountsClaimNoMemory(t *testing.T) {
	// Every level of a deep list claims as many elements as its bytes could hold.
	data := make([]byte, 1<<20)
	for at := 0; at < 12*400; at += 12 {
		size := uint32(len(data) - at - 4)
		binary.BigEndian.PutUint32(data[at:], size)
		binary.BigEndian.PutUint32(data[at+4:], size/4-1)
		binary.BigEndian.PutUint32(data[at+8:], size-8)
	}
	c, text := testrig.Must(codec.New[nest](nil)), string(data)
	var err error
	if got := allocated(func() { _, err = c.Decode(text) }); err == nil || got > 1<<20 {
		t.Errorf("%d bytes allocated, and the error is %v", got, err)
	}
}
