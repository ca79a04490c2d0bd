package memstore

import (
	"bytes"
	"slices"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// A partition keeps its tombstones for ever.
type partition struct {
	rows   []row // sorted; a nil Cell is a tombstone
	erased []erasure
}

type row struct {
	store.Entry
	expires time.Time // zero for never
}

type erasure struct {
	store.Range
	stamp int64
}

func (r *row) live(now time.Time) bool {
	return r.Cell != nil && (r.expires.IsZero() || now.Before(r.expires))
}

func (r *row) entry() store.Entry {
	return store.Entry{Row: bytes.Clone(r.Row), Stamp: r.Stamp, Cell: bytes.Clone(r.Cell)}
}

func (p *partition) find(key []byte) (int, bool) {
	return slices.BinarySearchFunc(p.rows, key, func(r row, key []byte) int { return bytes.Compare(r.Row, key) })
}

func (p *partition) within(rows store.Range) []row {
	from, _ := p.find(rows.From)
	if len(rows.To) == 0 {
		return p.rows[from:]
	}
	to, _ := p.find(rows.To)
	return p.rows[from:to]
}

func (p *partition) apply(m *store.Mutation) {
	if m.Op == store.DeleteRange {
		p.erased = append(p.erased, erasure{store.Range{From: bytes.Clone(m.Rows.From), To: bytes.Clone(m.Rows.To)}, m.Stamp})
		rows := p.within(m.Rows)
		for i := range rows {
			if rows[i].Stamp <= m.Stamp {
				rows[i].Cell = nil
			}
		}
		return
	}
	key := m.Key.Row
	if slices.ContainsFunc(p.erased, func(e erasure) bool {
		return e.stamp >= m.Stamp && bytes.Compare(e.From, key) <= 0 && (len(e.To) == 0 || bytes.Compare(key, e.To) < 0)
	}) {
		return
	}
	next := row{Entry: store.Entry{Row: bytes.Clone(key), Stamp: m.Stamp}}
	if m.Op == store.Put {
		next.Cell = bytes.Clone(m.Cell)
		if m.TTL > 0 {
			next.expires = time.Now().Add(time.Duration(storeutil.Seconds(m.TTL)) * time.Second)
		}
	}
	if at, found := p.find(key); !found {
		p.rows = slices.Insert(p.rows, at, next)
	} else if next.beats(&p.rows[at]) {
		p.rows[at] = next
	}
}

// beats settles a tie between puts by their bytes, so that order of arrival never matters.
func (r *row) beats(old *row) bool {
	if r.Stamp != old.Stamp {
		return r.Stamp > old.Stamp
	}
	return r.Cell == nil || old.Cell != nil && bytes.Compare(r.Cell, old.Cell) >= 0
}
