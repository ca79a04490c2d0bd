package storeutil

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lastgood/lastgood/store"
)

// No store takes more than Cassandra does, so that a cache can move between them.
const (
	maxKeyBytes = math.MaxUint16
	maxTTL      = 20 * 365 * 24 * time.Hour
)

var (
	// ErrClosed is for any call after Close.
	ErrClosed = errors.New("the store is closed")
	// ErrUnlocked is for Apply on a lock that was given up or has lapsed.
	ErrUnlocked = errors.New("the schema lock is no longer held")
)

// NoTable returns the error for a table that has not been created.
func NoTable(table string) error {
	return fmt.Errorf("%w: %q", store.ErrNoTable, table)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", store.ErrInvalid, fmt.Sprintf(format, args...))
}

// CheckMutation reports why no store will accept m.
func CheckMutation(m *store.Mutation) error {
	if m.Stamp <= 0 {
		return invalid("the stamp must be positive")
	}
	switch m.Op {
	case store.Put:
		switch {
		case len(m.Cell) == 0:
			return invalid("the cell is empty")
		case len(m.Cell) > store.MaxCellBytes:
			return fmt.Errorf("%w: a cell of %d bytes is past the limit of %d; store a smaller answer",
				store.ErrTooLarge, len(m.Cell), store.MaxCellBytes)
		case m.TTL < 0 || m.TTL > maxTTL:
			return invalid("a TTL of %v is not between zero and twenty years", m.TTL)
		}
		return CheckKeys(m.Key)
	case store.Delete:
		return CheckKeys(m.Key)
	case store.DeleteRange:
		return CheckRanges(m.Key.Partition, m.Rows)
	default:
		return invalid("unknown operation %d", m.Op)
	}
}

// CheckKeys reports why no store will accept one of the keys.
func CheckKeys(keys ...store.Key) error {
	for _, k := range keys {
		if len(k.Partition) == 0 {
			return invalid("the partition is empty")
		}
		if len(k.Partition) > maxKeyBytes || len(k.Row) > maxKeyBytes {
			return invalid("a partition or row is longer than %d bytes", maxKeyBytes)
		}
	}
	return nil
}

// CheckRanges reports why no store will accept the ranges of a partition.
func CheckRanges(partition []byte, ranges ...store.Range) error {
	for i, r := range ranges {
		from, to := store.Key{Partition: partition, Row: r.From}, store.Key{Partition: partition, Row: r.To}
		if err := CheckKeys(from, to); err != nil {
			return err
		}
		if len(r.To) > 0 && bytes.Compare(r.From, r.To) > 0 {
			return invalid("a range ends before it starts")
		}
		if i > 0 && (len(ranges[i-1].To) == 0 || bytes.Compare(ranges[i-1].To, r.From) > 0) {
			return invalid("the ranges overlap or are not ascending")
		}
	}
	return CheckKeys(store.Key{Partition: partition})
}

// CheckScanSize fails once a scan has collected more than it may.
func CheckScanSize(cellBytes int64) error {
	if cellBytes > store.MaxScanBytes {
		return fmt.Errorf("%w: the scan holds more than %d bytes; ask for a narrower range",
			store.ErrTooLarge, store.MaxScanBytes)
	}
	return nil
}

// Seconds rounds a TTL up to whole seconds.
func Seconds(ttl time.Duration) int64 {
	return int64((ttl + time.Second - 1) / time.Second)
}

// Outcome turns one error for each mutation into the result of Write: nil
// unless one of them failed.
func Outcome(errs []error) []error {
	for _, err := range errs {
		if err != nil {
			return errs
		}
	}
	return nil
}

// FailAll is the result of a Write in which err stopped every mutation.
func FailAll(mutations []store.Mutation, err error) []error {
	return Outcome(slices.Repeat([]error{err}, len(mutations)))
}

// Contains reports whether row lies in rows.
func Contains(rows store.Range, row []byte) bool {
	return bytes.Compare(rows.From, row) <= 0 && (len(rows.To) == 0 || bytes.Compare(row, rows.To) < 0)
}

// IsEmpty reports whether rows ends where it starts.
func IsEmpty(rows store.Range) bool { return len(rows.To) > 0 && bytes.Equal(rows.From, rows.To) }
