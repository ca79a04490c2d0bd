// Package storeutil helps to write a [store.Store]. The stores that come with
// lastgood are built on it, and on nothing internal.
//
//   - [CheckMutation], [CheckKeys], [CheckRanges] and [CheckScanSize] refuse bad
//     requests with the errors of the contract, and [Outcome] shapes Write's result.
//   - [Apply] works out a schema step, so a store need only keep the schema that it returns.
//   - [FlatKey] and [FlatRange] fit tables, partitions and rows into one ordered map.
//   - [ExportFlat] makes an optional [store.Exporter] of such a map.
//   - [Sweep] paces the removal of what has expired, and [Backoff] paces retries.
//
// Test the result with storetest.Run.
package storeutil
