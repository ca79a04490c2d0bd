// Package policy decides what a backend call meant, how long it may take, and
// whether to make it at all. It does no I/O and reads no clock: times are given
// to it, as offsets from any fixed moment.
//
// It rests on one fact that a plain breaker or limiter lacks: a call that has a
// stored answer can be turned away at no cost to availability, and any other
// cannot. So only the first kind is ever shed or cut short.
package policy
