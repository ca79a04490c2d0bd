package sqlite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

var _ store.Exporter = (*Store)(nil)

// A cursor is one of these bytes, and then the stored key at which to go on.
// Range deletes come last: one that is made during an export removes the
// tombstones under it, and then stands in for them.
const (
	inCells  = 'c'
	inErased = 'e'
)

const (
	exportCellsSQL = `SELECT key, stamp, due, cell FROM cells WHERE key >= ? AND key < ? ORDER BY key LIMIT ?`
	// Ranges are joined as they are written, so one may have come to straddle the cursor.
	exportErasedSQL = `SELECT low, high, stamp ` + neighbours + ` ORDER BY low LIMIT ?3`
)

var errPartFull = errors.New("the part is full")

// Export implements [store.Exporter].
func (s *Store) Export(ctx context.Context, table string, cursor []byte) (part []store.Mutation, next []byte, err error) {
	id, err := s.readable(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	err = s.withReader(ctx, func() error {
		first, end := binary.BigEndian.AppendUint32(nil, id), binary.BigEndian.AppendUint32(nil, id+1)
		if len(cursor) == 0 {
			cursor = append([]byte{inCells}, first...)
		}
		if len(cursor) <= len(first) || binary.BigEndian.Uint32(cursor[1:]) != id {
			return fmt.Errorf("%w: the cursor is not of this table", store.ErrInvalid)
		}
		if cursor[0] == inErased {
			part, next, err = s.exportErased(ctx, cursor[1:], end)
			return err
		}
		part, next, err = s.exportCells(ctx, cursor[1:], end)
		if next == nil {
			next = append([]byte{inErased}, first...)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for i := range part {
		part[i].Table = table
	}
	return part, next, nil
}

func (s *Store) exportCells(ctx context.Context, from, end []byte) (part []store.Mutation, next []byte, _ error) {
	size, now := 0, s.now().UnixMilli()
	rows, err := s.reader.QueryContext(ctx, exportCellsSQL, from, end, store.ExportRows+1)
	err = eachRow(rows, err, func() error {
		var key, cell []byte
		var stamp, due int64
		if err := rows.Scan(&key, &stamp, &due, &cell); err != nil {
			return err
		}
		if len(part) == store.ExportRows || size >= store.ExportBytes {
			next = append([]byte{inCells}, key...)
			return errPartFull
		}
		k, err := parseKey(key)
		m := store.Mutation{Op: store.Delete, Key: k, Stamp: stamp}
		if cell != nil && due > now {
			m.Op, m.Cell = store.Put, cell
			if due != never {
				m.TTL = time.Duration(due-now) * time.Millisecond
			}
		}
		part, size = append(part, m), size+len(m.Cell)
		return err
	})
	if errors.Is(err, errPartFull) {
		err = nil
	}
	return part, next, err
}

func (s *Store) exportErased(ctx context.Context, from, end []byte) (part []store.Mutation, next []byte, _ error) {
	rows, err := s.reader.QueryContext(ctx, exportErasedSQL, from, end, store.ExportRows)
	err = eachRow(rows, err, func() error {
		var low, high []byte
		var stamp int64
		if err := rows.Scan(&low, &high, &stamp); err != nil {
			return err
		}
		start, lowErr := parseKey(low)
		stop, highErr := parseKey(high)
		part = append(part, store.Mutation{
			Op: store.DeleteRange, Key: store.Key{Partition: start.Partition}, Stamp: stamp,
			Rows: store.Range{From: start.Row, To: stop.Row},
		})
		if len(part) == store.ExportRows {
			next = append([]byte{inErased}, high...)
		}
		return errors.Join(lowErr, highErr)
	})
	return part, next, err
}

func parseKey(flat []byte) (store.Key, error) {
	_, key, ok := storeutil.SplitFlatKey(flat)
	if !ok {
		return key, errors.New("the file is damaged: a key is cut short")
	}
	return key, nil
}
