package store

import "context"

// An Exporter is a [Store] that can list all that a table holds, and so can be
// copied from. Implementing it is optional.
type Exporter interface {
	// Export returns the part of a table that follows cursor, as the mutations
	// that would make it again: a Put for each live cell, with its stamp and what
	// is left of its TTL, and a Delete or DeleteRange for each delete that the
	// store remembers. An expired cell is a Delete. A store that cannot list its
	// deletes leaves them out, and must be a [DeleteProber].
	//
	// The first cursor is nil, and next is nil after the last part. A cursor can
	// be saved, and works on any handle. A part may be empty, has about
	// [ExportRows] mutations or [ExportBytes] of cells at most, and may repeat
	// what came before. A change made after the first call may or may not show.
	Export(ctx context.Context, table string, cursor []byte) (part []Mutation, next []byte, err error)
}

// The size at which a part of an export ends.
const (
	ExportRows  = 1000
	ExportBytes = 4 << 20
)

// A DeleteProber is an [Exporter] that cannot list its deletes, but can test for one.
type DeleteProber interface {
	// Deleted reports, for each key, whether its row is absent and has a delete
	// with the key's stamp or a higher one. It changes no cell, and hides no put.
	Deleted(ctx context.Context, table string, keys []StampedKey) ([]bool, error)
}

// StampedKey names one version of a cell.
type StampedKey struct {
	Key
	Stamp int64
}
