// Package transfer copies one store into another while both are in use.
//
// Every cell and delete keeps its stamp, so the destination's own rule, that the
// highest stamp wins, merges the two, and any step can be repeated. A pass takes
// the schema, then the purges and erasures, then each table. What is left to
// this package:
//
//   - A cell's bytes follow the order of its store's types (types.go, table.go).
//   - Some sources cannot list their deletes (deletes.go).
//   - An erasure must reach the tables that its own store did not have (catalog.go).
//   - A pass that was cut short goes on where it stopped (checkpoint.go).
//
// For each answer that a Cassandra source lacks, a pass writes a row marker there with that answer's stamp,
// and looks whether a delete hides it. Markers expire in ten minutes.
//
// After bringing a purge to a store in use, a pass waits eight seconds, so that no instance serves what the
// purge withdrew.
package transfer
