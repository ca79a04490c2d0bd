// Package codec says how Go values are stored: exactly, as CQL bytes that cqlsh
// can show, under a schema that is planned from their types.
//
// Most programs use it only for [Options] and [KeyOptions], and only for types
// that the defaults and struct tags do not cover:
//
//	Name  string    `lastgood:"full_name"`  // the stored name
//	Debts []Debt    `lastgood:",optional"`  // zero is true for answers stored without it
//	Body  string    `lastgood:",blob"`      // another encoding: see [Builtin]
//	Trace *Trace    `lastgood:"-"`          // not stored
//
// [New], [NewKey] and [NewPlan] do without a store what a method does with one. A
// store's author needs [Schema] and [Step].
package codec
