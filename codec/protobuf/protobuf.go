package protobuf

import (
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lastgood/lastgood/codec"
)

// Encoding is a [codec.Encoding] for every generated message. The zero value is ready to use.
type Encoding struct {
	// Optional lists the fields and oneofs, by full name ("bank.v1.Account.debts"),
	// that may be unset in answers which were stored before they existed.
	Optional []string
}

// Format implements [codec.Encoding].
func (e Encoding) Format(t reflect.Type) *codec.Format {
	// A struct that embeds a message has its methods, and fields that they do not cover.
	if t.Kind() != reflect.Struct || t.NumField() == 0 || t.Field(0).Type.Name() != "MessageState" {
		return nil
	}
	message, ok := reflect.TypeAssert[proto.Message](reflect.New(t))
	if !ok {
		return nil
	}
	d := e.describer()
	description := d.message(message.ProtoReflect().Descriptor())
	return &codec.Format{
		Description: *description,
		Append: func(dst []byte, v any) ([]byte, error) {
			m := v.(proto.Message)
			// Marshal follows a cycle until the process dies.
			if budget := codec.MaxValueBytes; d.recursive && !within(m.ProtoReflect(), codec.MaxDepth, &budget) {
				return nil, &codec.ValueError{
					Problem: fmt.Sprintf(
						"the message holds a cycle, is nested more than %d deep, or is too large",
						codec.MaxDepth,
					),
					Fix: "return a smaller message",
				}
			}
			return proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(dst, m)
		},
		Check: func(written *codec.Description) func(any) error {
			return e.Check(message.ProtoReflect().Descriptor(), written)
		},
		Decode: func(data []byte, v any) error {
			return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(data, v.(proto.Message))
		},
	}
}

// within reports whether m is at most depth deep, and has at most *budget messages.
func within(m protoreflect.Message, depth int, budget *int) bool {
	*budget--
	return depth > 0 && *budget > 0 &&
		everyChild(m, func(child protoreflect.Message) bool { return within(child, depth-1, budget) })
}

// everyChild reports whether holds is true of each message in the fields of m.
func everyChild(m protoreflect.Message, holds func(protoreflect.Message) bool) bool {
	ok := true
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil, f.IsMap() && f.MapValue().Message() == nil:
			return true
		case f.IsMap():
			v.Map().Range(func(_ protoreflect.MapKey, v protoreflect.Value) bool {
				ok = holds(v.Message())
				return ok
			})
		case f.IsList():
			for i := 0; ok && i < v.List().Len(); i++ {
				ok = holds(v.List().Get(i).Message())
			}
		default:
			ok = holds(v.Message())
		}
		return ok
	})
	return ok
}

type describer struct {
	optional  []string
	seen      map[protoreflect.FullName]*codec.Description
	open      map[protoreflect.FullName]bool
	recursive bool
}

// message leaves out the message's own name, so that it can be renamed.
func (d *describer) message(m protoreflect.MessageDescriptor) *codec.Description {
	name := m.FullName()
	d.recursive = d.recursive || d.open[name] || m.ExtensionRanges().Len() > 0
	if out := d.seen[name]; out != nil {
		return out
	}
	out := &codec.Description{Name: "protobuf"}
	if name == "google.protobuf.Timestamp" || name == "google.protobuf.Duration" { // they have the same fields
		out.Name = string(name)
	}
	d.seen[name], d.open[name] = out, true
	defer delete(d.open, name)

	var alternative bool
	add := func(name string, t *codec.Description, optional bool) {
		field := codec.DescribedField{Name: name, Type: t, Optional: optional, Alternative: alternative}
		out.Fields = append(out.Fields, field)
	}
	for i := range m.Oneofs().Len() {
		if o := m.Oneofs().Get(i); !o.IsSynthetic() {
			add(string(o.Name()), &codec.Description{Name: "oneof"}, slices.Contains(d.optional, string(o.FullName())))
		}
	}
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		alternative = inOneof(f)
		add(storedName(f), d.field(f), inOneof(f) || slices.Contains(d.optional, string(f.FullName())))
		// An optional field must not be filled from another that once had its number.
		add(fmt.Sprintf("#%d", f.Number()), &codec.Description{Name: string(f.Name())}, true)
		// Nor must it be left unset because it once had another number.
		add("@"+string(f.Name()), &codec.Description{Name: fmt.Sprintf("number %d", f.Number())}, true)
	}
	return out
}

func (d *describer) field(f protoreflect.FieldDescriptor) *codec.Description {
	t := &codec.Description{Name: f.Kind().String()}
	if f.Message() != nil {
		t = d.message(f.Message())
	} else if f.HasPresence() { // without it, unset and zero have the same bytes
		t.Name = "optional " + t.Name
	}
	if f.Cardinality() == protoreflect.Repeated {
		return &codec.Description{Name: "repeated", Fields: []codec.DescribedField{{Name: "[]", Type: t}}}
	}
	return t
}
