package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"math"
	"slices"
	"strings"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// upsertSQL writes some cells or tombstones, each unless a range delete covers it.
// onConflict says what becomes of a row that is there.
func upsertSQL(rows int, onConflict string) string {
	return `INSERT INTO cells (key, stamp, due, cell)
	SELECT * FROM (VALUES (?, ?, ?, ?)` + strings.Repeat(", (?, ?, ?, ?)", rows-1) + `)
	WHERE (SELECT high > column1 AND stamp >= column2 FROM erased WHERE low <= column1 ORDER BY low DESC LIMIT 1) IS NOT TRUE
	ON CONFLICT (key) DO UPDATE SET stamp = excluded.stamp, due = excluded.due, cell = excluded.cell` + onConflict
}

// The higher stamp wins, then a delete, then the greater bytes, so that order of
// arrival never matters.
//
// SQLite merges pages only when rows leave them, so the space that a row gives up
// in place is never used again. A row that would lose over half of its cell is
// therefore left out by overwrite, and written by move, at the end of the table.
const (
	overwrite = ` WHERE (excluded.stamp > stamp OR excluded.stamp = stamp AND excluded.cell >= cell)
		AND 2 * coalesce(length(excluded.cell), 0) >= coalesce(length(cell), 0)`
	move = `, rowid = excluded.rowid WHERE excluded.stamp > stamp
		OR excluded.stamp = stamp AND cell IS NOT NULL AND (excluded.cell IS NULL OR excluded.cell > cell)`
)

// An upsert is the two statements for one number of rows.
type upsert struct {
	rows            int
	overwrite, move *sql.Stmt
}

const (
	// manyRows is how many rows share one statement, and the cost of starting it.
	manyRows = 32
	never    = math.MaxInt64
)

// A change is a put or a delete of one row that has passed its checks.
type change struct {
	key []byte
	*store.Mutation
	err *error // its entry in the result of Write
}

// Write implements [store.Store]. All valid mutations share one transaction,
// but for the puts that have to wait for an eviction.
func (s *Store) Write(ctx context.Context, mutations []store.Mutation) []error {
	errs := make([]error, len(mutations))
	changes := make([]change, 0, len(mutations))
	var erasures []erasure
	deletes := false
	for i := range mutations {
		m := &mutations[i]
		var table uint32
		if errs[i] = storeutil.CheckMutation(m); errs[i] == nil {
			table, errs[i] = s.tableID(ctx, m.Table)
		}
		if errs[i] != nil {
			continue
		}
		deletes = deletes || m.Op != store.Put
		if m.Op == store.DeleteRange {
			low, high := storeutil.FlatRange(table, m.Key.Partition, m.Rows)
			erasures = append(erasures, erasure{low: low, high: high, stamp: m.Stamp})
		} else {
			changes = append(changes, change{storeutil.FlatKey(table, m.Key.Partition, m.Key.Row), m, &errs[i]})
		}
	}
	if len(changes)+len(erasures) == 0 {
		return storeutil.Outcome(errs)
	}
	// In key order, each search of the index starts on pages that the last one has just read.
	slices.SortFunc(changes, func(a, b change) int { return bytes.Compare(a.key, b.key) })
	waiting, err := s.commit(ctx, erasures, changes)
	if deletes {
		s.erased.Store(true)
	}
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	if err == nil {
		s.commitWhenRoom(ctx, waiting)
	}
	return storeutil.Outcome(errs)
}

// commit writes all that the size limit admits, and returns the rest.
func (s *Store) commit(ctx context.Context, erasures []erasure, changes []change) (waiting []change, _ error) {
	err := s.update(ctx, func(tx *sql.Tx) (err error) {
		now := s.now().UnixMilli()
		for _, e := range erasures {
			e.due = now + store.TombstoneLife.Milliseconds()
			if err := erase(ctx, tx, e); err != nil {
				return err
			}
		}
		if changes, waiting, err = s.admit(ctx, tx, changes); err != nil {
			return err
		}
		return s.upsert(ctx, tx, changes, now)
	})
	return waiting, err
}

func (s *Store) commitWhenRoom(ctx context.Context, puts []change) {
	for len(puts) > 0 {
		var waiting []change
		err := s.makeRoom(ctx, puts[0].cost())
		if err == nil {
			waiting, err = s.commit(ctx, nil, puts)
		}
		if err != nil {
			for _, c := range puts {
				*c.err = err
			}
			return
		}
		puts = waiting
	}
}

func (s *Store) upsert(ctx context.Context, tx *sql.Tx, changes []change, now int64) error {
	args := make([]any, 0, 4*manyRows)
	for _, u := range s.upserts {
		overwrite, move := tx.StmtContext(ctx, u.overwrite), tx.StmtContext(ctx, u.move)
		for ; len(changes) >= u.rows; changes = changes[u.rows:] {
			args = args[:0]
			for _, c := range changes[:u.rows] {
				args = append(args, c.key, c.Stamp, c.due(now), c.cell())
			}
			written, err := execute(overwrite, args)
			if err == nil && written < int64(u.rows) {
				_, err = execute(move, args)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// execute takes no context, for which the driver would start a goroutine. The
// statement's transaction heeds one already.
func execute(stmt *sql.Stmt, args []any) (rows int64, err error) {
	result, err := stmt.ExecContext(context.Background(), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c change) due(now int64) int64 {
	switch {
	case c.Op == store.Delete:
		return now + store.TombstoneLife.Milliseconds()
	case c.TTL == 0:
		return never
	default:
		return now + 1000*storeutil.Seconds(c.TTL)
	}
}

func (c change) cell() any {
	if c.Op == store.Delete {
		return nil
	}
	return c.Cell
}
