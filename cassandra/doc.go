// Package cassandra is the store for data that many instances share, or that
// outgrows one machine. It works with Cassandra 5.0 and 4.1.
//
// Each method gets a table whose cells are real user-defined types, which cqlsh
// or any driver can read. Cells expire by TTL, and a write's timestamp is the
// start of the call that it records.
//
// [Open] does not wait for the cluster. The store connects in the background and
// keeps trying, so a service starts and runs while Cassandra is down.
package cassandra
