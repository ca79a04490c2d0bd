// Package sqlite is the embedded store: one file, no server and no cgo.
//
// The file is private to its owner, and processes on one machine can share it.
// It must lie on a local disk, since SQLite's write-ahead log needs shared
// memory. It holds the same bytes and the same schema as the other stores, and
// refuses the same schema steps.
//
// A write is synced to disk before it is acknowledged. Deleted and expired
// answers are overwritten with zeros in the background.
//
// Under [Options.MaxBytes], an answer of over a quarter of the limit is not saved. The write-ahead log comes
// on top of the limit, and is emptied at a sixteenth of it, or 32 MiB.
package sqlite
