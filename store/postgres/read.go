package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// A range delete removes its rows when it is written, so no read looks at erased.
// IS TRUE keeps the planner from searching the index on due, and OFFSET 0 makes it
// search by key once for each value.
const (
	live       = `(due > now()) IS TRUE AND cell IS NOT NULL`
	getOneSQL  = `SELECT 1::bigint, stamp, cell FROM {schema}.cells WHERE key = $1 AND ` + live
	getManySQL = `SELECT place, stamp, cell FROM unnest($1::bytea[]) WITH ORDINALITY AS wanted (key, place),
		LATERAL (SELECT stamp, cell FROM {schema}.cells WHERE key = wanted.key AND ` + live + ` OFFSET 0) AS found`
	scanSQL = `SELECT key, stamp, cell FROM unnest($1::bytea[], $2::bytea[]) AS wanted (low, high),
		LATERAL (SELECT * FROM {schema}.cells WHERE key >= low AND key < high AND ` + live + ` OFFSET 0) AS found`
)

func bigint(column []byte) int64 { return int64(binary.BigEndian.Uint64(column)) }

// Get implements [store.Store]. Concurrent calls share queries.
func (s *Store) Get(ctx context.Context, table string, keys []store.Key) ([]store.Entry, error) {
	if err := storeutil.CheckKeys(keys...); err != nil {
		return nil, err
	}
	id, err := s.findTable(ctx, table)
	if err != nil {
		return nil, err
	}
	entries, lookups := make([]store.Entry, len(keys)), make([]lookup, len(keys))
	for i, key := range keys {
		lookups[i] = lookup{storeutil.FlatKey(id, key.Partition, key.Row), &entries[i]}
	}
	// Each part waits its turn, so that a large request does not hold up small ones.
	for some := range slices.Chunk(lookups, keysPerFetch) {
		if err := s.reads.do(ctx, some); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// A lookup is one key to read, and the place for its entry.
type lookup struct {
	key   []byte
	entry *store.Entry
}

// fetch reads some keys, of any tables, in one query.
func (s *Store) fetch(ctx context.Context, lookups []lookup) error {
	visit := func(columns [][]byte) error {
		l := lookups[bigint(columns[0])-1]
		_, key, _ := storeutil.SplitFlatKey(l.key)
		*l.entry = store.Entry{Row: key.Row, Stamp: bigint(columns[1]), Cell: bytes.Clone(columns[2])}
		return nil
	}
	if len(lookups) == 1 {
		return s.run(ctx, &s.sql.getOne, visit, lookups[0].key)
	}
	keys := make(blobs, len(lookups))
	for i, l := range lookups {
		keys[i] = l.key
	}
	return s.run(ctx, &s.sql.getMany, visit, keys)
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, table string, partition []byte, ranges []store.Range) ([]store.Entry, error) {
	if err := storeutil.CheckRanges(partition, ranges...); err != nil {
		return nil, err
	}
	id, err := s.findTable(ctx, table)
	if err != nil {
		return nil, err
	}
	lows, highs := make(blobs, len(ranges)), make(blobs, len(ranges))
	for i, rows := range ranges {
		lows[i], highs[i] = storeutil.FlatRange(id, partition, rows)
	}
	var entries []store.Entry
	var size int64
	err = s.run(ctx, &s.sql.scan, func(columns [][]byte) error {
		_, key, ok := storeutil.SplitFlatKey(bytes.Clone(columns[0]))
		if !ok {
			return errors.New("postgres: the store holds a damaged key")
		}
		entries = append(entries, store.Entry{Row: key.Row, Stamp: bigint(columns[1]), Cell: bytes.Clone(columns[2])})
		size += int64(len(columns[2]))
		return storeutil.CheckScanSize(size)
	}, lows, highs)
	if err != nil {
		return nil, err
	}
	// To sort them, the server would have to hold all of the cells before it sent one.
	slices.SortFunc(entries, func(a, b store.Entry) int { return bytes.Compare(a.Row, b.Row) })
	return entries, nil
}
