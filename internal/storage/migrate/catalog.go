package migrate

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store"
)

// format is the version of all that the library stores.
const format = 1

var (
	// ErrNewerFormat means that a later release of the library has written to the store.
	ErrNewerFormat = errors.New("the store has a newer format than this release of lastgood reads")
	// ErrNoLayout means that the catalogue has no sound record of a layout.
	ErrNoLayout = errors.New("the catalogue does not have the layout")
)

// Every record's content follows from its key, so writers cannot disagree.
var formatPartition = []byte("schema/format")

func layoutKey(table string, id codec.LayoutID) store.Key {
	return store.Key{Partition: []byte("schema/layouts/" + table), Row: binary.BigEndian.AppendUint64(nil, uint64(id))}
}

func releasePartition(table string) []byte { return []byte("schema/releases/" + table) }

// state is what a store says of some methods.
type state struct {
	catalog   codec.Catalog
	exists    bool // the catalogue's table
	versioned bool
}

func read(ctx context.Context, s store.Store, methods []codec.Method) (*state, error) {
	schema, err := s.Schema(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the schema: %w", err)
	}
	st := &state{
		catalog: codec.Catalog{Schema: schema, Releases: map[string][]codec.Release{}},
		exists:  schema.Has(createCatalog),
	}
	if !st.exists {
		return st, nil
	}
	if st.versioned, err = readFormat(ctx, s); err != nil {
		return nil, err
	}
	for _, m := range methods {
		entries, err := s.Scan(ctx, store.Catalog, releasePartition(m.Table), []store.Range{{}})
		if err != nil {
			return nil, fmt.Errorf("read the catalogue of %s: %w", m.Table, err)
		}
		var releases []codec.Release
		for _, e := range entries {
			// A damaged record is passed over, and written again by the release that it was for.
			var r codec.Release
			if json.Unmarshal(e.Cell, &r) == nil && r.Key != nil && r.Value != nil &&
				len(e.Row) > 4 && slices.Equal(e.Row[4:], releaseRow(0, r)[4:]) {
				releases = append(releases, r)
			}
		}
		st.catalog.Releases[m.Table] = releases
	}
	return st, nil
}

// Check fails with [ErrNewerFormat] if this release must not use the store. It
// changes nothing, and accepts an empty store.
func Check(ctx context.Context, s store.Store) error {
	_, err := readFormat(ctx, s)
	if errors.Is(err, store.ErrNoTable) {
		return nil
	}
	return err
}

func readFormat(ctx context.Context, s store.Store) (recorded bool, err error) {
	entries, err := s.Scan(ctx, store.Catalog, formatPartition, []store.Range{{}})
	if err != nil {
		return false, fmt.Errorf("read the store's format: %w", err)
	}
	for _, e := range entries {
		if !slices.Equal(e.Row, formatRow()) {
			return false, fmt.Errorf("%w: it has format %q, and this release reads %d; upgrade the library",
				ErrNewerFormat, e.Cell, format)
		}
	}
	return len(entries) > 0, nil
}

func formatRow() []byte { return binary.BigEndian.AppendUint32(nil, format) }

func writeFormat(ctx context.Context, s store.Store) error {
	return put(ctx, s, store.Key{Partition: formatPartition, Row: formatRow()}, format)
}

// releaseRow sorts a release after those that its writer knew of.
func releaseRow(earlier int, r codec.Release) []byte {
	row := binary.BigEndian.AppendUint32(nil, uint32(earlier))
	row = binary.BigEndian.AppendUint64(row, uint64(r.Value.ID()))
	return binary.BigEndian.AppendUint64(row, uint64(r.Key.ID()))
}

// writeRelease writes the layout first, so that a release on record always has one.
func writeRelease(ctx context.Context, s store.Store, table string, earlier int, r codec.Release) error {
	if err := put(ctx, s, layoutKey(table, r.Value.ID()), r.Value); err != nil {
		return err
	}
	return put(ctx, s, store.Key{Partition: releasePartition(table), Row: releaseRow(earlier, r)}, r)
}

func put(ctx context.Context, s store.Store, key store.Key, record any) error {
	cell, err := json.Marshal(record)
	if err == nil {
		m := store.Mutation{Op: store.Put, Table: store.Catalog, Key: key, Stamp: time.Now().UnixMicro(), Cell: cell}
		err = errors.Join(s.Write(ctx, []store.Mutation{m})...)
	}
	if err != nil {
		return fmt.Errorf("write to the catalogue: %w", err)
	}
	return nil
}

// Layout fetches the layout that a cell of table names. It fails with
// [ErrNoLayout] if the store answers and has none.
func Layout(ctx context.Context, s store.Store, table string, id codec.LayoutID) (*codec.Layout, error) {
	entries, err := s.Get(ctx, store.Catalog, []store.Key{layoutKey(table, id)})
	if err != nil {
		return nil, fmt.Errorf("read a layout of %s: %w", table, err)
	}
	layout := new(codec.Layout)
	if json.Unmarshal(entries[0].Cell, layout) != nil || layout.ID() != id {
		return nil, fmt.Errorf("%w %016x of %s", ErrNoLayout, uint64(id), table)
	}
	return layout, nil
}
