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
// Deletes and expired cells go on hiding older puts for [TombstoneLife].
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

	// CQL returns the statement that Apply stands for, with the store's own
	// keyspace and table options, and no final semicolon.
	CQL(step codec.Step) string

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

// Key names one cell. The partition is never empty; the row may be empty or nil.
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
