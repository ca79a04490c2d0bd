package postgres

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

var (
	_ store.Exporter = (*Store)(nil)
	_ store.Sizer    = (*Store)(nil)
)

// Each gives the fields of a storeutil.FlatRow, with the TTL in milliseconds.
// octet_length does not fetch a large cell, so only those that are sent are read.
var (
	exportCellsSQL = fmt.Sprintf(`
		SELECT key, NULL::bytea, stamp, CASE WHEN due > now() THEN cell END,
			CASE WHEN isfinite(due) THEN ceil(extract(epoch FROM due - now()) * 1000) ELSE 0 END::bigint
		FROM (
			SELECT *, sum(size) OVER (ORDER BY key) - size AS earlier FROM (
				SELECT *, coalesce(octet_length(cell), 0) AS size FROM {schema}.cells
				WHERE key >= $1 AND key < $2 ORDER BY key LIMIT %d
			) AS listed
		) AS measured WHERE earlier < %d ORDER BY key`, store.ExportRows, store.ExportBytes)
	exportErasedSQL = fmt.Sprintf(`
		SELECT low, high, stamp, NULL::bytea, 0::bigint FROM {schema}.erased
		WHERE low >= coalesce((SELECT low FROM {schema}.erased WHERE low <= $1 ORDER BY low DESC LIMIT 1), $1)
			AND low < $2 AND high > $1
		ORDER BY low LIMIT %d`, store.ExportRows)
)

// Export implements [store.Exporter].
func (s *Store) Export(ctx context.Context, table string, cursor []byte) ([]store.Mutation, []byte, error) {
	id, err := s.findTable(ctx, table)
	if err != nil {
		return nil, nil, err
	}
	return storeutil.ExportFlat(table, id, cursor, s.lister(ctx, exportCellsSQL), s.lister(ctx, exportErasedSQL))
}

func (s *Store) lister(ctx context.Context, sql string) storeutil.FlatLister {
	return func(from, end []byte) (listed []storeutil.FlatRow, _ error) {
		query := reading(inSchema(s.schema, sql), pgtype.ByteaOID, pgtype.ByteaOID)
		err := s.run(ctx, &query, func(columns [][]byte) error {
			listed = append(listed, storeutil.FlatRow{
				Key: bytes.Clone(columns[0]), High: bytes.Clone(columns[1]), Stamp: bigint(columns[2]),
				Cell: bytes.Clone(columns[3]), TTL: time.Duration(bigint(columns[4])) * time.Millisecond,
			})
			return nil
		}, from, end)
		return listed, err
	}
}

const sizeSQL = `SELECT pg_total_relation_size('{schema}.cells') + pg_total_relation_size('{schema}.erased')`

// Size implements [store.Sizer]. It counts the answers and the deletes, with
// their indexes and the space that is free for reuse.
func (s *Store) Size(ctx context.Context) (size store.Size, _ error) {
	if err := s.usable(ctx); err != nil {
		return size, err
	}
	err := s.run(ctx, &statement{sql: inSchema(s.schema, sizeSQL)}, func(columns [][]byte) error {
		size.Bytes = bigint(columns[0])
		return nil
	})
	return size, err
}
