package codec

import (
	"encoding"
	"encoding/json"
	"math/big"
	"reflect"
)

// An Encoding stores some types in a format of its own.
type Encoding interface {
	// Format returns how values of t are stored, or nil if the encoding is not
	// for t. It is never asked about a pointer: nil is stored as null.
	Format(t reflect.Type) *Format
}

// Format turns the values of one type into opaque bytes and back. Its functions
// are called concurrently, and are trusted to lose nothing.
type Format struct {
	Description
	// Text stores the bytes as CQL text, which must be UTF-8, and not as a blob.
	Text bool
	// Append appends the value that v points to. It must neither change nor
	// keep it. The text of its error is logged only if that is a [*ValueError].
	Append func(dst []byte, v any) ([]byte, error)
	// Decode fills the zero value that v points to. It may keep data.
	Decode func(data []byte, v any) error

	// Check, if set, is given the description under which bytes were stored. It
	// returns nil, or a func that makes a miss of a decoded value by failing.
	Check func(written *Description) func(v any) error

	reflects bool // it is encoding/json going by fields, and not by a method of the type
	native   op   // set by the encodings that the codec carries out itself
}

// Description is what a layout records of a [Format]. Stored bytes are decoded
// only if they were written under the same Name, with every field that the
// reader requires. Descriptions may refer to each other in cycles.
type Description struct {
	Name   string
	Fields []DescribedField
}

// DescribedField is one part of a [Description], matched by its name.
type DescribedField struct {
	Name     string
	Type     *Description
	Optional bool // bytes that were written without it are still served
	// Alternative marks an optional field as one of several choices. The plan then
	// warns that some answers from before it are misses; [Format.Check] says which.
	Alternative bool
}

// Custom returns an encoding that stores T as a blob. Change the name whenever
// the meaning of the bytes changes: answers stored under another are not served.
func Custom[T any](name string, marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) Encoding {
	t := reflect.TypeFor[T]()
	f := &Format{
		Description: Description{Name: name},
		Append: func(dst []byte, v any) ([]byte, error) {
			if t.Kind() != reflect.Pointer {
				v = *v.(*T)
			}
			data, err := marshal(v.(T))
			return append(dst, data...), err
		},
		Decode: func(data []byte, v any) error {
			value, err := unmarshal(data)
			if err != nil {
				return err
			}
			if t.Kind() == reflect.Pointer {
				reflect.ValueOf(v).Elem().Set(reflect.ValueOf(value).Elem())
			} else {
				*v.(*T) = value
			}
			return nil
		},
	}
	return custom{pointee(t), f}
}

type custom struct {
	typ    reflect.Type
	format *Format
}

func (c custom) Format(t reflect.Type) *Format {
	if t != c.typ {
		return nil
	}
	return c.format
}

// Builtin is an [Encoding] that can also be named in a tag: `lastgood:",blob"`.
type Builtin string

// The built-in encodings.
const (
	Blob      Builtin = "blob"      // a string as a blob, which need not be UTF-8
	Timestamp Builtin = "timestamp" // a time cut to milliseconds; it comes back in UTC
	Date      Builtin = "date"      // a time's calendar day; it comes back as midnight UTC
	Text      Builtin = "text"      // MarshalText and UnmarshalText
	Binary    Builtin = "binary"    // MarshalBinary and UnmarshalBinary
	JSON      Builtin = "json"      // whatever encoding/json keeps of the value
)

var builtinGoNames = map[Builtin]string{
	Blob: "Blob", Timestamp: "Timestamp", Date: "Date", Text: "Text", Binary: "Binary", JSON: "JSON",
}

func (b Builtin) goName() string { return builtinGoNames[b] }

type (
	textPair interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
	binaryPair interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
	jsonPair interface {
		json.Marshaler
		json.Unmarshaler
	}
)

// has reports whether *t has the methods of I.
func has[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// Format implements [Encoding].
func (b Builtin) Format(t reflect.Type) *Format {
	switch {
	case b == Blob && t.Kind() == reflect.String:
		return &Format{native: opRawString}
	case b == Blob && t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &Format{native: opBytes}
	case b == Timestamp && isLike(t, timeType):
		return &Format{native: opTimestamp}
	case b == Date && isLike(t, timeType):
		return &Format{native: opDate}
	case b == Text && has[textPair](t):
		return pairFormat(Description{Name: "text"}, true, textPair.MarshalText, textPair.UnmarshalText)
	case b == Binary && has[binaryPair](t):
		return pairFormat(Description{Name: "binary"}, false, binaryPair.MarshalBinary, binaryPair.UnmarshalBinary)
	case b == JSON:
		return jsonFormat(t)
	}
	return nil
}

func pairFormat[P any](d Description, text bool, marshal func(P) ([]byte, error), unmarshal func(P, []byte) error) *Format {
	return &Format{
		Description: d,
		Text:        text,
		Append: func(dst []byte, v any) ([]byte, error) {
			data, err := marshal(v.(P))
			return append(dst, data...), err
		},
		Decode: func(data []byte, v any) error { return unmarshal(v.(P), data) },
	}
}

// ownPair returns the marshalling pair that a struct declares itself. One that
// is promoted from an embedded field knows nothing of the other fields.
func ownPair(t reflect.Type) Builtin {
	switch {
	case declares[binaryPair](t):
		return Binary
	case declares[textPair](t):
		return Text
	case declares[jsonPair](t):
		return JSON
	}
	return ""
}

func declares[I any](t reflect.Type) bool {
	for f := range t.Fields() {
		if f.Anonymous && t.NumField() > 1 && (has[I](f.Type) || f.Type.Implements(reflect.TypeFor[I]())) {
			return false
		}
	}
	return has[I](t)
}

// opaqueFormat returns the format of a struct that shows none of its fields.
func opaqueFormat(t reflect.Type) *Format {
	if t == reflect.TypeFor[big.Float]() { // its text has neither precision nor rounding mode
		return pairFormat(Description{Name: "big.Float"}, false, (*big.Float).GobEncode, (*big.Float).GobDecode)
	}
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() {
			return nil
		}
	}
	pair := ownPair(t)
	switch {
	case t.NumField() == 0 || pair == "":
		return nil
	case t == reflect.TypeFor[big.Rat](): // exact, though it has two forms of a whole number
		return pair.Format(t)
	}
	return verified(pair.Format(t), t, pair)
}
