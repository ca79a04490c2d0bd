// Package storetest checks that an implementation of [store.Store] keeps the
// contract. Each failure states the rule that was broken.
package storetest
