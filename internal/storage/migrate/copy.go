package migrate

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store"
)

// CreatedAt returns the stamp of the store's format record, which tells it from
// other stores, or zero if it has none.
func CreatedAt(ctx context.Context, s store.Store) (int64, error) {
	entries, err := s.Get(ctx, store.Catalog, []store.Key{{Partition: formatPartition, Row: formatRow()}})
	if err != nil || entries[0].Cell == nil {
		return 0, err
	}
	return entries[0].Stamp, nil
}

// Layouts returns the sound layouts that a table's cells may name.
func Layouts(ctx context.Context, s store.Store, table string) (layouts []*codec.Layout, _ error) {
	entries, err := s.Scan(ctx, store.Catalog, layoutKey(table, 0).Partition, []store.Range{{}})
	for _, e := range entries {
		layout := new(codec.Layout)
		if json.Unmarshal(e.Cell, layout) == nil && bytes.Equal(e.Row, layoutKey(table, layout.ID()).Row) {
			layouts = append(layouts, layout)
		}
	}
	return layouts, err
}

// WriteLayout records a layout, which must be done before a cell names it.
func WriteLayout(ctx context.Context, s store.Store, table string, layout *codec.Layout) error {
	return put(ctx, s, layoutKey(table, layout.ID()), layout)
}

// Releases returns the records of a table's releases as puts, for a store whose
// types have the same fields in the same places.
func Releases(ctx context.Context, s store.Store, table string) ([]store.Mutation, error) {
	partition := releasePartition(table)
	entries, err := s.Scan(ctx, store.Catalog, partition, []store.Range{{}})
	puts := make([]store.Mutation, len(entries))
	for i, e := range entries {
		key := store.Key{Partition: partition, Row: e.Row}
		puts[i] = store.Mutation{Op: store.Put, Table: store.Catalog, Key: key, Stamp: e.Stamp, Cell: e.Cell}
	}
	return puts, err
}

// Prepare gives a store its catalogue and its format record, if it lacks them.
func Prepare(ctx context.Context, s store.Store) error {
	st, err := read(ctx, s, nil)
	if err != nil || st.versioned {
		return err
	}
	if !st.exists {
		err = WithLock(ctx, s, func(lock store.Lock) error { return lock.Apply(ctx, createCatalog) })
	}
	if err != nil {
		return err
	}
	return writeFormat(ctx, s)
}
