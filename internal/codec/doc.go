// Package codec is the encoder and the schema planner behind the public package
// of the same name, which shows only what users and stores need.
//
// A [Codec] writes bytes in its own [Layout] and needs no store. [NewPlan]
// compares layouts with a store's [Catalog], and gives each method a [Binding]
// that puts those bytes in the store's field order. A [Cell] carries them with
// the id of their layout, from which a [Reader] in any later or earlier release
// decodes them by field name, or refuses to.
//
// A type is compiled once into a graph of nodes (compile.go, fields.go, guard.go),
// which encode.go, decode.go and key.go follow through a value. Its layout is a
// graph of shapes, which compare.go and rename.go match with another release's,
// and migrator.go with the store's types.
package codec
