package codec

import "github.com/lastgood/lastgood/internal/codec"

// An Encoding stores some types in a format of its own. Its one method is:
//
//	// Format returns how values of t are stored, or nil if the encoding is not
//	// for t. It is never asked about a pointer: nil is stored as null.
//	Format(t reflect.Type) *Format
type Encoding = codec.Encoding

// Format turns the values of one type into opaque bytes and back. Its functions
// are called concurrently, and are trusted to lose nothing. Its fields are:
//
//	Description
//	Text   bool                                    // store as CQL text, and not as a blob
//	Append func(dst []byte, v any) ([]byte, error) // v points to the value; neither change nor keep it
//	Decode func(data []byte, v any) error          // v points to a zero value; data may be kept
//	// Check, if set, is given the description under which bytes were stored. It
//	// returns nil, or a func that makes a miss of a decoded value by failing.
//	Check func(written *Description) func(v any) error
//
// The text of an error from Append is logged only if that is a [*ValueError].
type Format = codec.Format

// Description is what a layout records of a [Format]: a Name and a list of Fields.
// Stored bytes are decoded only if they were written under the same Name, with
// every field that the reader requires. Descriptions may refer to each other in cycles.
type Description = codec.Description

// DescribedField is one part of a [Description]. Its fields are:
//
//	Name        string // by which it is matched
//	Type        *Description
//	Optional    bool // bytes that were written without it are still served
//	Alternative bool // it is optional as one of several choices, which Format.Check judges
type DescribedField = codec.DescribedField

// Custom returns an encoding that stores T as a blob. Change the name whenever
// the meaning of the bytes changes: answers stored under another are not served.
func Custom[T any](name string, marshal func(T) ([]byte, error), unmarshal func([]byte) (T, error)) Encoding {
	return codec.Custom(name, marshal, unmarshal)
}

// Builtin is an [Encoding] that can also be named in a tag: `lastgood:",blob"`.
type Builtin = codec.Builtin

// The built-in encodings.
const (
	Blob      = codec.Blob      // a string as a blob, which need not be UTF-8
	Timestamp = codec.Timestamp // a time cut to milliseconds; it comes back in UTC
	Date      = codec.Date      // a time's calendar day; it comes back as midnight UTC
	Text      = codec.Text      // MarshalText and UnmarshalText
	Binary    = codec.Binary    // MarshalBinary and UnmarshalBinary
	JSON      = codec.JSON      // whatever encoding/json keeps of the value
)
