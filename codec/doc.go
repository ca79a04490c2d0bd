// Package codec stores any Go value exactly, as CQL bytes that cqlsh can show,
// and plans the schema changes that a release needs.
//
// Most programs use it only for [Options] and [KeyOptions], and only for types
// that the defaults and struct tags do not cover:
//
//	Name  string    `lastgood:"full_name"`  // the stored name
//	Debts []Debt    `lastgood:",optional"`  // zero is true for answers stored without it
//	Body  string    `lastgood:",blob"`      // another encoding: see [Builtin]
//	Trace *Trace    `lastgood:"-"`          // not stored
//
// A [Codec] writes bytes in its own [Layout] and needs no store. [NewPlan]
// compares layouts with a store's [Catalog], and gives each method a [Binding]
// that puts those bytes in the store's field order. A [Cell] carries them with
// the id of their layout, from which a [Reader] in any later or earlier release
// decodes them by field name, or refuses to.
package codec
