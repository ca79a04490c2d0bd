package protobuf_test

import (
	"bytes"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lastgood/lastgood/codec/protobuf"
	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func newCodec[T any](optional ...string) *codec.Codec[T] {
	return testrig.Must(codec.New[T](&codec.Options{Encodings: []codec.Encoding{protobuf.Encoding{Optional: optional}}}))
}

func document() *structpb.Struct {
	return testrig.Must(structpb.NewStruct(map[string]any{"a": 1.5, "b": []any{"x", nil, true}, "c": map[string]any{}, "d": ""}))
}

func TestMessagesComeBackWhereverTheyLie(t *testing.T) {
	type answer struct {
		*structpb.Struct
		Missing, Empty *structpb.Struct
		Times          []*timestamppb.Timestamp
		Note           string
	}
	unknown := &timestamppb.Timestamp{Seconds: 1}
	unknown.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 9, protowire.VarintType), 7))
	want := answer{document(), nil, &structpb.Struct{}, []*timestamppb.Timestamp{unknown, nil}, "n"}
	c := newCodec[answer]()
	got := testrig.Must(c.Decode(string(testrig.Must(c.Append(nil, want)))))
	parts := func(a answer) []any { return []any{a.Struct, a.Missing == nil, a.Empty != nil, a.Times, a.Note} }
	if diff := cmp.Diff(parts(want), parts(got), protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestKeysAreDeterministicUnderConcurrentUse(t *testing.T) {
	k := testrig.Must(codec.NewKey[*structpb.Struct](&codec.KeyOptions{Encodings: []codec.Encoding{protobuf.Encoding{}}}))
	want, shared := testrig.Must(k.Append(nil, document())), document()
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			if got := testrig.Must(k.Append(nil, shared)); !bytes.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	wg.Wait()
	if bytes.Equal(testrig.Must(k.Append(nil, &structpb.Struct{})), want) {
		t.Error("different messages have one key")
	}
}

func TestWithoutTheEncodingTheErrorNamesIt(t *testing.T) {
	_, valueErr := codec.New[*structpb.Struct](nil)
	_, keyErr := codec.NewKey[*structpb.Struct](nil)
	type wrapper struct{ Doc *structpb.Struct }
	_, fieldErr := testrig.Must(codec.New[wrapper](nil)).Append(nil, wrapper{document()})
	for _, err := range []error{valueErr, keyErr, fieldErr} {
		if err == nil || !strings.Contains(err.Error(), "[]codec.Encoding{protobuf.Encoding{}}") {
			t.Errorf("got %v", err)
		}
	}
}

func TestACycleIsRefused(t *testing.T) {
	list := &structpb.ListValue{}
	list.Values = []*structpb.Value{structpb.NewListValue(list)}
	if _, err := newCodec[*structpb.ListValue]().Append(nil, list); err == nil || !strings.Contains(err.Error(), "cycle") {
		t.Errorf("got %v", err)
	}
}

func reads[W, R any](optional ...string) error {
	_, err := newCodec[R](optional...).Reader(newCodec[W]().Layout())
	return err
}

func TestChangedMessagesAreNotServed(t *testing.T) {
	for want, err := range map[string]error{
		"value.value=1 is new":                       reads[*emptypb.Empty, *wrapperspb.Int64Value](),
		"stored as format int64 and is now format u": reads[*wrapperspb.Int64Value, *wrapperspb.UInt64Value](),
		"is now format google.protobuf.Duration":     reads[*timestamppb.Timestamp, *durationpb.Duration](),
		"value.kind is new":                          reads[*emptypb.Empty, *structpb.Value](),
		"value.#1 was stored as format value":        reads[*wrapperspb.StringValue, *fieldmaskpb.FieldMask]("google.protobuf.FieldMask.paths"),
		"name=1 was stored as format optional":       reads[*descriptorpb.OneofDescriptorProto, *apipb.Mixin](),
		"@name was stored as format number 4":        reads[*typepb.Field, *apipb.Mixin]("google.protobuf.Mixin.name"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for i, err := range []error{
		reads[*emptypb.Empty, *wrapperspb.Int64Value]("google.protobuf.Int64Value.value"),
		reads[*emptypb.Empty, *structpb.Value]("google.protobuf.Value.kind"),
		reads[*wrapperspb.Int64Value, *emptypb.Empty](),
	} {
		if err != nil {
			t.Errorf("compatible change %d: %v", i, err)
		}
	}
}

// withoutBool returns the layout of structpb.ListValue in a release whose Value
// had, in place of bool_value, the member with the given name and number.
func withoutBool(t *testing.T, name, number string) *codec.Layout {
	text := strings.NewReplacer("bool_value=4", name+"="+number, "#4", "#"+number, "bool_value", name,
		"number 4", "number "+number).Replace(newCodec[*structpb.ListValue]().Layout().String())
	layout := new(codec.Layout)
	if err := layout.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestAnUnsetOneofIsAMissIfItsMembersHaveChanged(t *testing.T) {
	older := withoutBool(t, "money_value", "9")
	read := func(v *structpb.Value, optional ...string) error {
		c := newCodec[*structpb.ListValue](optional...)
		data := testrig.Must(c.Append(nil, &structpb.ListValue{Values: []*structpb.Value{v}}))
		_, err := testrig.Must(c.Reader(older)).Decode(string(data))
		return err
	}
	money := &structpb.Value{}
	money.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 9, protowire.VarintType), 900))
	const vouched = "google.protobuf.Value.bool_value"

	if err := read(structpb.NewStringValue("a")); err != nil {
		t.Errorf("a member that both know: %v", err)
	}
	if read(&structpb.Value{}) == nil {
		t.Error("served with no member set, though the writer may have dropped the new one")
	}
	if err := read(&structpb.Value{}, vouched); err != nil {
		t.Errorf("the new member is listed as optional: %v", err)
	}
	if read(money, vouched) == nil {
		t.Error("served with no member set, though the writer had set one")
	}
}
