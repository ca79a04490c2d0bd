// Package storeutil holds the checks that every store makes, so that a request
// which Cassandra would refuse is refused in the same words on a laptop.
package storeutil

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/lastgood/lastgood/store"
)

// MaxKeyBytes is Cassandra's limit on a partition and on a row.
const MaxKeyBytes = math.MaxUint16

// MaxTTL is Cassandra's limit of twenty years.
const MaxTTL = 20 * 365 * 24 * time.Hour

// Errors that the stores share.
var (
	ErrClosed   = errors.New("the store is closed")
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
			return fmt.Errorf("%w: a cell of %d bytes is past the limit of %d; store a smaller answer", store.ErrTooLarge, len(m.Cell), store.MaxCellBytes)
		case m.TTL < 0 || m.TTL > MaxTTL:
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
		if len(k.Partition) > MaxKeyBytes || len(k.Row) > MaxKeyBytes {
			return invalid("a partition or row is longer than %d bytes", MaxKeyBytes)
		}
	}
	return nil
}

// CheckRanges reports why no store will accept the ranges of a partition.
func CheckRanges(partition []byte, ranges ...store.Range) error {
	for i, r := range ranges {
		if err := CheckKeys(store.Key{Partition: partition, Row: r.From}, store.Key{Partition: partition, Row: r.To}); err != nil {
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
		return fmt.Errorf("%w: the scan holds more than %d bytes; ask for a narrower range", store.ErrTooLarge, store.MaxScanBytes)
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
