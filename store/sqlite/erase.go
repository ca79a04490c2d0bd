package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"slices"
)

// An erasure is a range tombstone over the stored keys from low up to high.
type erasure struct {
	low, high  []byte
	stamp, due int64
}

// The ranges that may overlap [?1, ?2): those that start in it, and the one before.
const neighbours = `FROM erased
	WHERE low < ?2 AND low >= coalesce((SELECT max(low) FROM erased WHERE low <= ?1), ?1) AND high > ?1`

// erase removes the rows that e hides, and records it for the puts still to come.
func erase(ctx context.Context, tx *sql.Tx, e erasure) error {
	if bytes.Equal(e.low, e.high) {
		return nil
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM cells WHERE key >= ? AND key < ? AND stamp <= ?`, e.low, e.high, e.stamp)
	if err != nil {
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
		_, err := tx.ExecContext(ctx, `INSERT INTO erased VALUES (?, ?, ?, ?)`, piece.low, piece.high, piece.stamp, piece.due)
		if err != nil {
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
