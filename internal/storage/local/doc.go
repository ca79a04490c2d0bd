// Package local is what one process knows of its answers: the write queue, the
// LRU tier, the deletes that hide older answers, and the reads in flight. It makes
// sure that memory never serves what the store would overrule.
//
// Each [Table] has 64 shards, each with its own mutex, and all that concerns one
// address is in one shard. Tables share only atomic counters. The package does no
// I/O, and under a mutex no value is compared or hashed, nor a large one copied.
// The methods of shard and entry need the shard's mutex.
//
// When the queue, its deletes or the LRU tier are full, the table that holds the
// most gives way. So one method's burst takes nothing from a quiet one.
package local
