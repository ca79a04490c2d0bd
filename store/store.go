package store

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/codec"
)

// A Store holds tables, each a two-level ordered map from a partition and a row
// to a cell. Rows sort as bytes.
//
// Of all the mutations that touch a row, the one with the highest stamp
// decides, whatever the order in which they arrived, and a delete wins a tie.
// A delete, or a put that has expired, hides older puts for at least
// [TombstoneLife] from when it was written.
//
// Methods are safe for concurrent use and return soon after their context ends.
// They keep no slice that they are given, and the caller owns the slices that
// they return. No error contains a partition, a row, a cell or a password.
type Store interface {
	// Write applies mutations, in any order and not atomically. It returns nil
	// if all are durable, and otherwise one entry for each, nil for those that
	// are. A mutation that failed may still take effect, and may be repeated.
	Write(ctx context.Context, mutations []Mutation) []error

	// Get returns one entry for each key, in order. An absent one has a nil Cell.
	Get(ctx context.Context, table string, keys []Key) ([]Entry, error)

	// Scan returns the entries of one partition that lie in any of the ranges,
	// in row order. The ranges are ascending and do not overlap. It fails with
	// [ErrTooLarge] once the cells add up to more than [MaxScanBytes].
	Scan(ctx context.Context, table string, partition []byte, ranges []Range) ([]Entry, error)

	// Schema returns the types and tables as they are now, each sorted by name.
	Schema(ctx context.Context) (codec.Schema, error)

	// Lock waits for the right to change the schema, which one holder has at a
	// time across all processes. The lock of a dead process lapses by itself.
	Lock(ctx context.Context) (Lock, error)

	// Close releases the store. Later calls fail; a second Close does nothing.
	Close() error
}

// A Lock is the right to change a store's schema.
type Lock interface {
	// Apply makes one change and returns once it has read it back. A step whose
	// effect is already there succeeds. It fails if the lock has lapsed.
	Apply(ctx context.Context, step codec.Step) error

	// Unlock gives the lock up.
	Unlock(ctx context.Context) error
}

// A Scripter is a [Store] whose schema an operator can change by hand, as one
// must under middleware.Options.NoDDL. It is optional, and only a store with a
// server needs it. A Store that wraps another should pass it on by calling [Script].
type Scripter interface {
	// Script returns what to run on the server in place of [Lock.Apply], with no
	// final semicolon.
	Script(step codec.Step) string
}

// Script spells a step for people: as s would run it if s is a [Scripter], and
// otherwise as plain CQL, the notation of [codec.Schema].
func Script(s Store, step codec.Step) string {
	if scripter, ok := s.(Scripter); ok {
		return scripter.Script(step)
	}
	return step.CQL("")
}

// Key names one cell. The partition is never empty; the row may be empty or nil.
// Every store takes up to [MaxKeyBytes] in each.
type Key struct {
	Partition, Row []byte
}

// Range is the rows from From up to, but not including, To. An empty To means
// no upper bound, so the zero Range is a whole partition.
type Range struct {
	From, To []byte
}

// Entry is a live cell.
type Entry struct {
	Row   []byte
	Stamp int64
	Cell  []byte
}

// Op says what a [Mutation] does.
type Op uint8

// The operations of a [Mutation].
const (
	Put         Op = iota + 1 // set the cell at Key
	Delete                    // remove the cell at Key
	DeleteRange               // remove Rows from Key.Partition
)

// Mutation is one stamped change to a table.
type Mutation struct {
	Op    Op
	Table string
	Key   Key
	Rows  Range // DeleteRange only
	Stamp int64 // microseconds since 1970; positive

	// Put only. Cell is a value of the table's cell type, and is never empty.
	// TTL runs from now and is rounded up to a second; zero means for ever.
	Cell []byte
	TTL  time.Duration
}

// Catalog is the table of blob cells in which the cache describes the other
// tables. To a store it is a table like any other.
const Catalog = "lastgood_catalog"

// Limits that every store shares.
const (
	// MaxKeyBytes is the longest partition or row that the cache sends. A store
	// may take longer ones.
	MaxKeyBytes = 1 << 10
	// MaxCellBytes keeps a write under the 16 MiB that Cassandra accepts.
	MaxCellBytes = 15 << 20
	// MaxScanBytes bounds the memory of one Scan.
	MaxScanBytes = 256 << 20
	// TombstoneLife is the least time for which a delete is remembered.
	TombstoneLife = 10 * 24 * time.Hour
)

// Errors that callers act on, found with [errors.Is]. Any other error may pass,
// and is worth a retry.
var (
	// ErrNoTable means that the table has not been created.
	ErrNoTable = errors.New("no such table")
	// ErrTooLarge means that a cell or a scan is past its limit.
	ErrTooLarge = errors.New("too large")
	// ErrInvalid means that the store will never accept the request as it is.
	ErrInvalid = errors.New("invalid request")
)
