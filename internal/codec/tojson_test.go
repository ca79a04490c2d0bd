package codec_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net"
	"net/netip"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lastgood/lastgood/codec/protobuf"
	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

// wantJSON checks v as it is stored, and once it has been moved to another field.
func wantJSON[T any](t *testing.T, v T, want string, overrides ...codec.Override) {
	t.Helper()
	c := testrig.Must(codec.New[T](&codec.Options{Overrides: overrides, Encodings: []codec.Encoding{protobuf.Encoding{}}}))
	value := testrig.Must(c.Append(nil, v))
	layout := new(codec.Layout) // as it comes from a store, with no Go type behind it
	testrig.Check(t, json.Unmarshal([]byte(c.Layout().String()), layout))
	if got, err := layout.JSON(value); string(got) != want || !json.Valid(got) {
		t.Errorf("got %s and the error %v, want %s", got, err, want)
	}

	moved, movedValue := layout.MovedTo(7), testrig.Must(codec.MoveValue(value, 7))
	if got, err := moved.JSON(movedValue); string(got) != want {
		t.Errorf("once moved: got %s and the error %v, want %s", got, err, want)
	}
	back := testrig.Must(testrig.Must(c.Reader(moved)).Decode(string(movedValue)))
	if again := testrig.Must(c.Append(nil, back)); string(again) != string(value) {
		t.Errorf("once moved, %s is read as %+v", want, back)
	}

	for i := range value {
		damaged := []byte(string(value))
		damaged[i] ^= 0x81
		for _, data := range [][]byte{damaged, value[:i]} {
			if got, err := layout.JSON(data); err == nil && !json.Valid(got) {
				t.Errorf("damage at byte %d gives %s", i, got)
			}
		}
	}
}

type (
	jsonShape  interface{ sides() }
	jsonSquare struct{ Side int }
	jsonTree   struct{ Next *jsonTree }
	jsonMoney  struct {
		coefficient *big.Int
		exponent    int32
	}
)

func (jsonSquare) sides()                     {}
func (m jsonMoney) Coefficient() *big.Int     { return m.coefficient }
func (m jsonMoney) Exponent() int32           { return m.exponent }
func (*jsonMoney) UnmarshalText([]byte) error { return nil }

func TestScalarsAsJSON(t *testing.T) {
	at := time.Date(2031, 5, 6, 7, 8, 9, 123456789, time.FixedZone("", 19800))
	wantJSON(t, "<é\"\n>", `"<é\"\n>"`)
	wantJSON(t, "\xff", `{"base64":"/w=="}`, codec.Encode[string](codec.Blob))
	wantJSON(t, []byte("hi"), `{"base64":"aGk="}`)
	wantJSON(t, true, `true`)
	wantJSON(t, int8(-128), `-128`)
	wantJSON(t, uint8(255), `255`)
	wantJSON(t, int64(math.MinInt64), `-9223372036854775808`)
	wantJSON(t, uint64(math.MaxUint64), `18446744073709551615`)
	wantJSON(t, new(big.Int).Lsh(big.NewInt(-3), 70), `-3541774862152233910272`)
	wantJSON(t, []float64{0, 1234567.5, 1e-9, math.NaN(), math.Inf(-1)}, `[0,1234567.5,1e-09,"NaN","-Inf"]`)
	wantJSON(t, float32(0.1), `0.1`)
	wantJSON(t, complex(1, -2), `"(1-2i)"`)
	wantJSON(t, []jsonMoney{{big.NewInt(-5), -3}, {big.NewInt(1250), -2}, {big.NewInt(7), 0}, {big.NewInt(7), 3}}, `[-0.005,12.50,7,7e3]`)
	wantJSON(t, big.NewRat(1, 3), `"1/3"`)
	wantJSON(t, big.NewFloat(2.5), `"2.5"`)
	wantJSON(t, 90*time.Minute, `"1h30m0s"`)
	wantJSON(t, at, `"2031-05-06T07:08:09.123456789+05:30"`)
	wantJSON(t, at, `"2031-05-06T01:38:09.123Z"`, codec.Encode[time.Time](codec.Timestamp))
	wantJSON(t, at, `"2031-05-06"`, codec.Encode[time.Time](codec.Date))
	wantJSON(t, []netip.Addr{netip.MustParseAddr("2001:db8::1"), {}}, `["2001:db8::1",""]`)
	wantJSON(t, net.ParseIP("192.0.2.1"), `"192.0.2.1"`)
}

func TestCompositesAsJSON(t *testing.T) {
	wantJSON(t, (*jsonSquare)(nil), `null`)
	wantJSON(t, struct{}{}, `{}`)
	wantJSON(t, jsonTree{&jsonTree{}}, `{"next":{"next":null}}`)
	wantJSON(t, []*jsonSquare{{1}, nil}, `[{"side":1},null]`)
	wantJSON(t, map[string][]int{"a": {}, "b": nil}, `{"a":[],"b":null}`)
	wantJSON(t, map[int16]bool{-1: true}, `{"-1":true}`)
	wantJSON(t, map[jsonSquare]string{{2}: "x"}, `[{"key":{"side":2},"value":"x"}]`)
	wantJSON(t, map[string]struct{}{"a": {}, "b": {}}, `["a","b"]`)
	wantJSON[any](t, map[string]any{"a": []any{1.5, nil, "x"}}, `{"a":[1.5,null,"x"]}`)
	wantJSON[jsonShape](t, jsonSquare{3}, `{"square":{"side":3}}`, codec.Variant[jsonShape, jsonSquare]("square"))
	wantJSON(t, jsonSquare{4}, `{"Side":4}`, codec.Encode[jsonSquare](codec.JSON))
}

func TestProtobufAsJSON(t *testing.T) {
	wantJSON(t, timestamppb.New(time.Unix(86400, 5)), `"1970-01-02T00:00:00.000000005Z"`)
	wantJSON(t, wrapperspb.Int64(-7), `{"value":-7}`)
	wantJSON(t, wrapperspb.Float(0.1), `{"value":0.1}`)
	wantJSON(t, wrapperspb.Bytes([]byte("hi")), `{"value":{"base64":"aGk="}}`)
	wantJSON(t, &descriptorpb.SourceCodeInfo_Location{Path: []int32{1, -2}, LeadingDetachedComments: []string{"a", "b"}},
		`{"path":[1,-2],"leading_detached_comments":["a","b"]}`)
	wantJSON(t, testrig.Must(structpb.NewStruct(map[string]any{"n": 1.5, "ok": true})),
		`{"fields":[{"key":"n","value":{"number_value":1.5}},{"key":"ok","value":{"bool_value":true}}]}`)

	newer := new(wrapperspb.BoolValue)
	testrig.Check(t, proto.Unmarshal([]byte("\x08\x01\x12\x02hi"), newer))
	wantJSON(t, newer, `{"value":true,"2":["hi"]}`)
}
