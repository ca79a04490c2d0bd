package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// upsertSQL writes a cell or a tombstone unless something newer covers its key.
// A tie between puts goes by their bytes, so that order of arrival never
// matters. OR FAIL spares SQLite a journal for each statement.
const upsertSQL = `
INSERT OR FAIL INTO cells (key, stamp, due, cell) SELECT ?1, ?2, ?3, ?4
WHERE (SELECT high > ?1 AND stamp >= ?2 FROM erased WHERE low <= ?1 ORDER BY low DESC LIMIT 1) IS NOT TRUE
ON CONFLICT (key) DO UPDATE SET stamp = ?2, due = ?3, cell = ?4
WHERE ?2 > stamp OR ?2 = stamp AND (?4 IS NULL OR ?4 >= cell)`

const never = math.MaxInt64

// Write implements [store.Store]. All valid mutations share one transaction.
func (s *Store) Write(ctx context.Context, mutations []store.Mutation) []error {
	errs := make([]error, len(mutations))
	tables := make([]uint32, len(mutations))
	valid, deletes := false, false
	for i := range mutations {
		m := &mutations[i]
		if errs[i] = storeutil.CheckMutation(m); errs[i] == nil {
			tables[i], errs[i] = s.tableID(ctx, m.Table)
		}
		valid = valid || errs[i] == nil
		deletes = deletes || m.Op != store.Put
	}
	if !valid {
		return storeutil.Outcome(errs)
	}
	err := s.update(ctx, func(tx *sql.Tx) error {
		upsert := tx.StmtContext(ctx, s.upsert)
		now := s.now().UnixMilli()
		for i := range mutations {
			if errs[i] == nil {
				if err := apply(ctx, tx, upsert, tables[i], &mutations[i], now); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if deletes {
		s.erased.Store(true)
	}
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	return storeutil.Outcome(errs)
}

func apply(ctx context.Context, tx *sql.Tx, upsert *sql.Stmt, table uint32, m *store.Mutation, now int64) error {
	due := now + store.TombstoneLife.Milliseconds()
	var cell any
	switch m.Op {
	case store.DeleteRange:
		low, high := storeutil.FlatRange(table, m.Key.Partition, m.Rows)
		return erase(ctx, tx, erasure{low, high, m.Stamp, due})
	case store.Put:
		cell, due = m.Cell, never
		if m.TTL > 0 {
			due = now + 1000*storeutil.Seconds(m.TTL)
		}
	}
	// The transaction heeds ctx already; the driver would start a goroutine for each row.
	_, err := upsert.ExecContext(context.Background(), storeutil.FlatKey(table, m.Key.Partition, m.Key.Row), m.Stamp, due, cell)
	return err
}

// An erasure is a range tombstone over the stored keys from low up to high.
type erasure struct {
	low, high  []byte
	stamp, due int64
}

// The ranges that may overlap [?1, ?2): those that start in it, and the one before.
const neighbours = `FROM erased WHERE low < ?2 AND low >= coalesce((SELECT max(low) FROM erased WHERE low <= ?1), ?1) AND high > ?1`

// erase removes the rows that e hides, and records it for the puts still to come.
func erase(ctx context.Context, tx *sql.Tx, e erasure) error {
	if bytes.Equal(e.low, e.high) {
		return nil
	}
	if _, err := tx.ExecContext(ctx, `DELETE FROM cells WHERE key >= ? AND key < ? AND stamp <= ?`, e.low, e.high, e.stamp); err != nil {
		return err
	}
	var overlapped []erasure
	rows, err := tx.QueryContext(ctx, `DELETE `+neighbours+` RETURNING low, high, stamp, due`, e.low, e.high)
	err = eachRow(rows, err, func() error {
		var old erasure
		err := rows.Scan(&old.low, &old.high, &old.stamp, &old.due)
		overlapped = append(overlapped, old)
		return err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(overlapped, func(a, b erasure) int { return bytes.Compare(a.low, b.low) })
	for _, piece := range e.over(overlapped) {
		if _, err := tx.ExecContext(ctx, `INSERT INTO erased VALUES (?, ?, ?, ?)`, piece.low, piece.high, piece.stamp, piece.due); err != nil {
			return err
		}
	}
	return nil
}

// over lays e over the sorted, disjoint ranges that it overlaps, and returns
// disjoint ranges in which each key has its highest stamp.
func (e erasure) over(overlapped []erasure) []erasure {
	var pieces []erasure
	add := func(low, high []byte, like erasure) {
		if bytes.Compare(low, high) < 0 {
			pieces = append(pieces, erasure{low, high, like.stamp, like.due})
		}
	}
	from := e.low // where the part of e that is still to be placed starts
	for _, old := range overlapped {
		if old.stamp <= e.stamp {
			add(old.low, e.low, old)
			add(e.high, old.high, old)
			continue
		}
		add(from, old.low, e)
		old.due = max(old.due, e.due) // it now stands for e too
		add(old.low, old.high, old)
		from = old.high
	}
	add(from, e.high, e)
	return pieces
}
