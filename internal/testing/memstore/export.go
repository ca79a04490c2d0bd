package memstore

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lastgood/lastgood/store"
)

var _ store.Exporter = (*Store)(nil)

// exportRows is small, so that tests with little data still have several parts.
const exportRows = 16

// Export implements [store.Exporter]. A part is some whole partitions, and the
// cursor is the next one. It counts as a Scan, and has its faults.
func (s *Store) Export(ctx context.Context, table string, cursor []byte) (part []store.Mutation, next []byte, _ error) {
	if err := s.begin(ctx, Scan); err != nil {
		return nil, nil, err
	}
	defer s.mu.Unlock()
	t, err := s.table(table, nil)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Sorted(maps.Keys(t.partitions))
	first, _ := slices.BinarySearch(names, string(cursor))
	size := 0
	for _, name := range names[first:] {
		if len(part) >= exportRows || size >= store.ExportBytes {
			return part, []byte(name), nil
		}
		for _, m := range t.partitions[name].mutations(time.Now()) {
			m.Table, m.Key.Partition = table, []byte(name)
			part, size = append(part, m), size+len(m.Cell)
		}
	}
	return part, nil, nil
}

func (p *partition) mutations(now time.Time) (all []store.Mutation) {
	for _, r := range p.rows {
		m := store.Mutation{Op: store.Delete, Key: store.Key{Row: bytes.Clone(r.Row)}, Stamp: r.Stamp}
		if r.live(now) {
			m.Op, m.Cell = store.Put, bytes.Clone(r.Cell)
			if !r.expires.IsZero() {
				m.TTL = r.expires.Sub(now)
			}
		}
		all = append(all, m)
	}
	for _, e := range p.erased {
		rows := store.Range{From: bytes.Clone(e.From), To: bytes.Clone(e.To)}
		all = append(all, store.Mutation{Op: store.DeleteRange, Rows: rows, Stamp: e.stamp})
	}
	return all
}
