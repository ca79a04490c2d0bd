package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

var _ store.Exporter = (*Store)(nil)

const (
	exportCellsSQL  = `SELECT key, NULL, stamp, due, cell FROM cells WHERE key >= ? AND key < ? ORDER BY key LIMIT ?`
	exportErasedSQL = `SELECT low, high, stamp, due, NULL ` + neighbours + ` ORDER BY low LIMIT ?3`
)

// Export implements [store.Exporter].
func (s *Store) Export(ctx context.Context, table string, cursor []byte) ([]store.Mutation, []byte, error) {
	id, err := s.readable(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	return storeutil.ExportFlat(table, id, cursor, s.lister(ctx, exportCellsSQL), s.lister(ctx, exportErasedSQL))
}

var errPartFull = errors.New("the part is full")

func (s *Store) lister(ctx context.Context, query string) storeutil.FlatLister {
	return func(from, end []byte) (listed []storeutil.FlatRow, _ error) {
		size, now := 0, s.now().UnixMilli()
		rows, err := s.reader.QueryContext(ctx, query, from, end, store.ExportRows)
		err = eachRow(rows, err, func() error {
			var r storeutil.FlatRow
			var due int64
			if err := rows.Scan(&r.Key, &r.High, &r.Stamp, &due, &r.Cell); err != nil {
				return err
			}
			if due <= now {
				r.Cell = nil
			} else if due != never {
				r.TTL = time.Duration(due-now) * time.Millisecond
			}
			listed, size = append(listed, r), size+len(r.Cell)
			if size >= store.ExportBytes {
				return errPartFull
			}
			return nil
		})
		if errors.Is(err, errPartFull) {
			return listed, nil
		}
		return listed, err
	}
}
