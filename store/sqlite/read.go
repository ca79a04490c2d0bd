package sqlite

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// A range delete removes its rows when it is written, so no read looks at erased.
const (
	getOneSQL = `SELECT 0, stamp, cell FROM cells WHERE key = ? AND due > ? AND cell IS NOT NULL`
	scanSQL   = `SELECT key, stamp, cell FROM cells
		WHERE key >= ? AND key < ? AND +due > ? AND cell IS NOT NULL ORDER BY key`
)

// Most of a point read's cost is its transaction, so several keys share one
// statement, padded with nulls to one of these sizes.
const (
	fewKeys  = 12
	manyKeys = 100
)

func getSQL(keys int) string {
	values := make([]string, keys)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, ?)", i)
	}
	return `SELECT column1, stamp, cell FROM (VALUES ` + strings.Join(values, ", ") + `)
		CROSS JOIN cells ON key = column2 WHERE +due > ? AND cell IS NOT NULL`
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, table string, keys []store.Key) ([]store.Entry, error) {
	if err := storeutil.CheckKeys(keys...); err != nil {
		return nil, err
	}
	id, err := s.readable(ctx, table)
	if err != nil {
		return nil, err
	}
	wanted := make([]wantedKey, len(keys))
	entries := make([]store.Entry, len(keys))
	for i, key := range keys {
		wanted[i] = wantedKey{storeutil.FlatKey(id, key.Partition, key.Row), len(key.Row), &entries[i]}
	}
	// In key order, each search of the index starts on pages that the last one has just read.
	slices.SortFunc(wanted, func(a, b wantedKey) int { return bytes.Compare(a.flat, b.flat) })
	// Each statement waits its turn, so that a large request does not hold up small ones.
	for some := range slices.Chunk(wanted, manyKeys) {
		if err := s.withReader(ctx, func() error { return s.get(ctx, some) }); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

type wantedKey struct {
	flat     []byte
	rowBytes int // how much of the end of flat is the row
	entry    *store.Entry
}

func (s *Store) get(ctx context.Context, keys []wantedKey) error {
	stmt, size := s.getMany, manyKeys
	if len(keys) == 1 {
		stmt, size = s.getOne, 1
	} else if len(keys) <= fewKeys {
		stmt, size = s.getFew, fewKeys
	}
	args := make([]any, size+1)
	for i, key := range keys {
		args[i] = key.flat
	}
	args[size] = s.now().UnixMilli()

	var at, stamp int64
	var cell driverBytes
	columns := []any{&at, &stamp, &cell}
	rows, err := stmt.QueryContext(context.Background(), args...)
	return eachRow(rows, err, func() error {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		key := keys[at]
		*key.entry = store.Entry{Row: key.flat[len(key.flat)-key.rowBytes:], Stamp: stamp, Cell: cell}
		return ctx.Err()
	})
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, table string, partition []byte, ranges []store.Range) ([]store.Entry, error) {
	if err := storeutil.CheckRanges(partition, ranges...); err != nil {
		return nil, err
	}
	id, err := s.readable(ctx, table)
	if err != nil {
		return nil, err
	}
	var entries []store.Entry
	err = s.withReader(ctx, func() error {
		var size, stamp int64
		var key, cell driverBytes
		columns := []any{&key, &stamp, &cell}
		for _, r := range ranges {
			low, high := storeutil.FlatRange(id, partition, r)
			rows, err := s.scan.QueryContext(context.Background(), low, high, s.now().UnixMilli())
			err = eachRow(rows, err, func() error {
				if err := rows.Scan(columns...); err != nil {
					return err
				}
				_, found, ok := storeutil.SplitFlatKey(key)
				if !ok {
					return errors.New("the file holds a damaged key")
				}
				entries = append(entries, store.Entry{Row: found.Row, Stamp: stamp, Cell: cell})
				size += int64(len(cell))
				if err := storeutil.CheckScanSize(size); err != nil {
					return err
				}
				return ctx.Err()
			})
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// readable returns the id of a table, or why a read of it must not start.
func (s *Store) readable(ctx context.Context, table string) (uint32, error) {
	if err := s.usable(ctx); err != nil {
		return 0, err
	}
	return s.tableID(ctx, table)
}

// withReader runs query once a connection is free for it. That is a read's only
// wait, so queries check ctx between rows: handed to the driver, it would cost
// each of them two goroutines.
func (s *Store) withReader(ctx context.Context, query func() error) error {
	select {
	case s.readers <- struct{}{}:
		defer func() { <-s.readers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// When both cases are ready, select takes either.
	if err := ctx.Err(); err != nil {
		return err
	}
	return query()
}

// driverBytes takes a blob as the driver made it. The driver allocates each one
// anew, so the copy that database/sql makes for a []byte would be a second.
type driverBytes []byte

var _ sql.Scanner = (*driverBytes)(nil)

func (b *driverBytes) Scan(value any) error {
	blob, ok := value.([]byte)
	if !ok {
		return fmt.Errorf("the file holds a %T in place of a blob", value)
	}
	*b = blob
	return nil
}
