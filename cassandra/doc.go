// Package cassandra is the store for data that many instances share, or that
// outgrows one machine. It works with Cassandra 5.0 and 4.1.
//
// Each method gets a table whose cells are real user-defined types, which cqlsh
// or any driver can read. Cells expire by TTL, and a write's timestamp is the
// start of the call that it records.
//
// [Open] does not wait for the cluster. The store connects in the background and
// keeps trying, so a service starts and runs while Cassandra is down.
//
// New tables use Zstd in 8 KiB chunks, since most answers are cold; LZ4 reads faster and takes more disk.
// Compaction is unified on 5.0 and leveled on 4.1, since time windows handle overwritten rows badly.
//
// Small writes that share a replica go as unlogged batches, within the server's warning limits of 10
// partitions and 5 KiB. A read that takes over 50 ms is also sent to another node. Past 24 reads of a Shared
// method in flight, the next wait up to a millisecond to share a query.
//
// Each schema step waits for the live nodes to agree, and is read back; a node that is silent for 5 s catches
// up when it returns.
package cassandra
