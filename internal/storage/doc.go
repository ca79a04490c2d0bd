// Package storage keeps a cache's answers as bytes. It knows nothing of backends
// or Go types; package middleware decides what to save and when to serve it.
//
// This package does the I/O: the writer, the readers, erasure, and the cache's
// lifetime. Its parts each own one kind of state:
//
//   - cell: stamps, addresses, sealing, and the mutations of a delete
//   - local: the queue, the LRU tier, deletes and reads in flight, and their locks
//   - fleet: modes, purges and the other records that instances share
//   - readiness: the sampling of calls
//   - migrate: the schema
//   - history: intervals
package storage
