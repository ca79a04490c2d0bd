package storeutil

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/lastgood/lastgood/store"
)

// A FlatRow is a cell, a tombstone or a range delete, under keys of [FlatKey].
type FlatRow struct {
	Key   []byte
	High  []byte // set for a range delete, which runs from Key up to here
	Stamp int64
	Cell  []byte        // nil for a tombstone, and for a cell that has expired
	TTL   time.Duration // what is left; zero means for ever
}

// A FlatLister returns, in order, the first rows that lie at or after from and
// before end: as many as one part of an export holds, and none only if there are none.
type FlatLister func(from, end []byte) ([]FlatRow, error)

// A cursor is one of these bytes, and then the key at which to go on.
const (
	inCells  = 'c'
	inRanges = 'r'
)

// ExportFlat does the work of [store.Exporter] for a store whose keys are those of
// [FlatKey], and whose range deletes do not overlap. The lister of ranges must
// include one that starts before from and reaches past it.
func ExportFlat(table string, id uint32, cursor []byte, cells, ranges FlatLister) ([]store.Mutation, []byte, error) {
	first, end := binary.BigEndian.AppendUint32(nil, id), binary.BigEndian.AppendUint32(nil, id+1)
	if len(cursor) == 0 {
		cursor = append([]byte{inCells}, first...)
	}
	if len(cursor) <= len(first) || binary.BigEndian.Uint32(cursor[1:]) != id {
		return nil, nil, invalid("the cursor is not of table %q", table)
	}
	// Range deletes come last: one that is made during the export removes the
	// tombstones under it, and then stands in for them.
	list, afterwards := cells, append([]byte{inRanges}, first...)
	if cursor[0] == inRanges {
		list, afterwards = ranges, nil
	}
	rows, err := list(cursor[1:], end)
	if err != nil {
		return nil, nil, err
	}
	if len(rows) == 0 {
		return nil, afterwards, nil
	}
	part := make([]store.Mutation, len(rows))
	for i, row := range rows {
		if part[i], err = row.mutation(table); err != nil {
			return nil, nil, err
		}
	}
	last := rows[len(rows)-1]
	if last.High != nil {
		return part, slices.Concat(cursor[:1], last.High), nil
	}
	return part, slices.Concat(cursor[:1], last.Key, []byte{0}), nil
}

func (r FlatRow) mutation(table string) (store.Mutation, error) {
	_, key, ok := SplitFlatKey(r.Key)
	m := store.Mutation{Op: store.Delete, Table: table, Key: key, Stamp: r.Stamp}
	switch {
	case ok && r.High != nil:
		var high store.Key
		_, high, ok = SplitFlatKey(r.High) // the end of a partition has an empty row
		m.Op, m.Key.Row, m.Rows = store.DeleteRange, nil, store.Range{From: key.Row, To: high.Row}
	case r.Cell != nil:
		m.Op, m.Cell, m.TTL = store.Put, r.Cell, r.TTL
	}
	if !ok {
		return m, errors.New("the store holds a damaged key")
	}
	return m, nil
}
