// Package storage keeps a cache's answers as bytes: the write-behind queue, the
// LRU tier, reads from the store, sealing, erasure, and the records that
// instances share through the catalogue. It knows nothing of backends or Go
// types; package middleware decides what to save and when to serve it.
//
// All times are microseconds since 1970, from [Storage.Now]. A stamp is such a
// time, taken when a backend call begins, and it orders everything.
//
// One mutex guards the queue, the LRU tier and the reads in flight, so that
// "newest wins" is decided in one place. Nothing slow and no user code, not
// even a log handler, runs under it.
package storage
