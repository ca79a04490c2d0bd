package grpcclient

import (
	"compress/flate"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/codec/protobuf"
)

// A schema is a reply's message type as the codec sees it. All methods share one
// table, so each stored reply carries its own layout, and a change to one message
// costs only the replies of that type.
type schema struct {
	descriptor protoreflect.MessageDescriptor
	codec      *codec.Codec[described]
	layout     string   // the codec's, as deflated JSON
	hasMap     bool     // so a server may send equal messages as different bytes
	verdicts   sync.Map // of another release's layout to whether its replies can be served
}

// described stands for a message in a codec that only compares layouts.
type described []byte

type describedAs struct{ description *codec.Description }

func (d describedAs) Format(t reflect.Type) *codec.Format {
	if t != reflect.TypeFor[described]() {
		return nil
	}
	return &codec.Format{
		Description: *d.description,
		Append:      func(dst []byte, v any) ([]byte, error) { return append(dst, *v.(*described)...), nil },
		Decode: func(data []byte, v any) error {
			*v.(*described) = data
			return nil
		},
	}
}

func (r *rpc) schemaOf(message protoreflect.MessageDescriptor, e protobuf.Encoding) (*schema, error) {
	if s := r.schema.Load(); s != nil && s.descriptor == message {
		return s, nil
	}
	c, err := codec.New[described](&codec.Options{Encodings: []codec.Encoding{describedAs{e.Describe(message)}}})
	if err != nil {
		return nil, err
	}
	var layout strings.Builder
	w, _ := flate.NewWriter(&layout, flate.BestCompression) // the level is valid
	if err := errors.Join(json.NewEncoder(w).Encode(c.Layout()), w.Close()); err != nil {
		return nil, err
	}
	s := &schema{
		descriptor: message, codec: c, layout: layout.String(),
		hasMap: hasMap(message, map[protoreflect.FullName]bool{}),
	}
	r.schema.Store(s)
	return s, nil
}

func hasMap(message protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) bool {
	if seen[message.FullName()] {
		return false
	}
	seen[message.FullName()] = true
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if field.IsMap() || field.Message() != nil && hasMap(field.Message(), seen) {
			return true
		}
	}
	return false
}

// accepts reports whether a reply that was stored with a layout has every field
// of this message, with the same meaning.
func (s *schema) accepts(layout string) bool {
	if layout == s.layout {
		return true
	}
	if verdict, ok := s.verdicts.Load(layout); ok {
		return verdict.(bool)
	}
	writer := new(codec.Layout)
	err := json.NewDecoder(flate.NewReader(strings.NewReader(layout))).Decode(writer)
	if err == nil {
		err = s.codec.CheckLayout(writer)
	}
	s.verdicts.Store(strings.Clone(layout), err == nil) // layout is a part of the whole reply
	return err == nil
}
