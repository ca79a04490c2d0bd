package codec

import "github.com/lastgood/lastgood/internal/codec"

// Options says how values are stored, where the defaults and struct tags do not
// suffice. Nothing in it reaches a key. Nil means the defaults. Its fields are:
//
//	// Overrides apply in order, after tags. One for a type that the value does
//	// not contain does nothing, so methods can share a list.
//	Overrides []Override
//	// Encodings are offered every type, and the first that accepts one stores it.
//	Encodings []Encoding
type Options = codec.Options

// KeyOptions says how keys are covered, with the same fields as [Options]. Nil means
// every field, exactly. Calls that differ only in a field that is left out with [Skip]
// are given each other's answers. An encoding must give equal bytes for equal values,
// and different bytes for different ones.
//
// Renaming an embedded struct changes the key if it has a shadowed field, or is embedded by pointer and is
// optional or not the only one.
type KeyOptions = codec.KeyOptions

// An Override does for any type what a struct tag does for your own.
//
// It is rooted at a type T, and applies wherever T occurs in a value. A path is
// a list of Go field names from T, such as "Spec.Containers.Image". It passes
// through pointers, slices, arrays and the values of maps without naming them.
type Override = codec.Override

// Skip leaves a field out, like the tag `lastgood:"-"`. It comes back as zero. An
// answer in which the field holds a stream, such as an io.Reader, is not stored.
func Skip[T any](path string) Override { return codec.Skip[T](path) }

// Optional says that zero is a true value for a field in answers that were
// stored before it existed, like the tag `lastgood:",optional"`. In a key, it
// keeps the entries of older releases for as long as the field is zero.
func Optional[T any](path string) Override { return codec.Optional[T](path) }

// Rename sets a field's stored name, like the tag `lastgood:"name"`.
func Rename[T any](path, name string) Override { return codec.Rename[T](path, name) }

// Include stores a field that is unexported or tagged `json:"-"`, as a lastgood tag on it would.
func Include[T any](path string) Override { return codec.Include[T](path) }

// EncodeField replaces the encoding of one field, or of the elements that it holds.
func EncodeField[T any](path string, e Encoding) Override { return codec.EncodeField[T](path, e) }

// Encode replaces the encoding of T.
func Encode[T any](e Encoding) Override { return codec.Encode[T](e) }

// TypeName names the CQL type of T when it is first created. The suffix "_t" is added.
func TypeName[T any](name string) Override { return codec.TypeName[T](name) }

// Variant declares that the interface I may hold a V, and the name under which
// that is stored. V and *V are different variants.
func Variant[I, V any](name string) Override { return codec.Variant[I, V](name) }
