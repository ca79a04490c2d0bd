// Package store is the contract between the cache and the place where answers
// are kept.
//
// A [Store] moves bytes and applies schema steps. Everything else, such as
// planning a migration, erasing a user or cutting an interval, is written once
// above it. Programs open one with sqlite.Open, postgres.Open or cassandra.Open
// and hand it to middleware.New. A new implementation builds on package storeutil,
// and must pass storetest.Run.
package store
