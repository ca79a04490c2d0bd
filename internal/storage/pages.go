package storage

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
)

// A table of pages keeps each resource as many rows that are merged and
// rewritten. Each instance writes only rows of its own, and deletes another's
// only at the stamp that it read, so no merge undoes another.
//
// A page's stamp is that of its last merge, not of its answers, so a tombstone
// cannot judge them. A delete therefore also leaves a floor: a row whose stamp
// voids every answer up to it.
const (
	floorRow = 0
	pageRow  = 1
)

// userFloor is the empty row of a user's partition.
var userFloor = store.Range{To: []byte{0}}

func floorAt(table string, key store.Key, stamp int64, retention time.Duration) store.Mutation {
	return store.Mutation{
		Op: store.Put, Table: table, Key: key, Stamp: stamp, TTL: retention + maxQueued,
		Cell: codec.Cell{Time: stamp, Sealed: []byte{0}}.Append(nil, key.Partition, key.Row),
	}
}

// Page is one stored row of a resource.
type Page struct {
	Name     []byte // the row, less its writer
	Record          // with only a Stamp unless Readable
	Readable bool
	// Rewritable means that this release would store the same fields.
	Rewritable bool
	row        []byte
}

// Pages is what a read of a resource found.
type Pages struct {
	Stored []Page
	Queued []Record
	Floor  int64 // answers with stamps up to this were deleted
}

// A part is a queued answer.
type part struct {
	Record
	ticket uint64
}

func (p part) size() int64 { return writeOverhead + int64(len(p.Value)) }

func recordsOf(parts []part) []Record {
	records := make([]Record, len(parts))
	for i, p := range parts {
		records[i] = p.Record
	}
	return records
}

// partsOf is the address under which answers wait to be merged. It differs from
// the resource's own, which is that of its delete.
func partsOf(a *Address) Address {
	parts := *a
	parts.id[len(parts.id)-1] ^= 1
	return parts
}

// Append accepts an answer for a table of pages.
func (t *Table) Append(a *Address, value []byte, c Change) {
	v, parts := t.v, partsOf(a)
	r := Record{Value: string(value), Stamp: int64(c.Stamp), At: c.At}
	v.mu.Lock()
	defer v.unlock()
	switch {
	case v.closed:
		v.skipLater(t, SkipClosed, ErrClosed)
		return
	case v.queue.bytes+2*writeOverhead+int64(len(value)) > v.QueueBytes && !c.Bulk:
		v.skipLater(t, SkipQueueFull, errQueueFull)
		return
	}
	w := v.queue.writes[parts.id]
	if w == nil {
		w = v.queue.add(t, &parts, c)
	} else {
		t.merged++
	}
	v.queue.tickets++
	p := part{r, v.queue.tickets}
	w.parts, w.partBytes, w.urgent, w.link = append(w.parts, p), w.partBytes+p.size(), true, c.Link
	v.touch(w)
}

// ReadPages returns the pages of a whose names lie in ranges, and its queued
// answers.
func (t *Table) ReadPages(ctx context.Context, a *Address, ranges []store.Range) (Pages, error) {
	v := t.v
	var p Pages
	// The queue first: an answer that leaves it is in the store by then.
	v.mu.Lock()
	closed := v.ctx.Err() != nil
	if w := v.queue.writes[partsOf(a).id]; w != nil {
		p.Queued = recordsOf(w.parts)
	}
	v.mu.Unlock()
	if closed {
		return Pages{}, ErrClosed
	}
	// An erasure made before the table existed reaches it when it is migrated.
	if len(p.Queued) > 0 {
		if err := t.settled(ctx); err != nil {
			return Pages{}, err
		}
	}
	if err := guard(func() error { return v.freshOrders(ctx) }); err != nil {
		return Pages{}, err
	}

	base := a.key(pageRow)
	entries, err := t.scan(ctx, a, ranges)
	if err != nil {
		return Pages{}, err
	}
	state := t.state.Load()
	for _, e := range entries {
		if len(e.Row) < len(base.Row)+len(v.instance) {
			p.Floor = max(p.Floor, e.Stamp)
			continue
		}
		page := Page{Name: e.Row[len(base.Row) : len(e.Row)-len(v.instance)], row: e.Row}
		page.Record, page.Readable, err = t.decode(ctx, store.Key{Partition: base.Partition, Row: e.Row}, e)
		if err != nil {
			return Pages{}, err
		}
		page.Rewritable = page.Readable && state.binding != nil && page.layout == state.binding.Layout().ID()
		p.Stored = append(p.Stored, page)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	p.Floor = max(p.Floor, state.floor, v.hiddenUpTo(a))
	return p, nil
}

// scan reads a's floors and the pages in ranges.
func (t *Table) scan(ctx context.Context, a *Address, ranges []store.Range) (entries []store.Entry, err error) {
	base := a.key(pageRow)
	var rows []store.Range
	if t.PerUser {
		rows = append(rows, userFloor)
	}
	rows = append(rows, store.Range{From: a.key(floorRow).Row, To: base.Row})
	for _, r := range ranges {
		rows = append(rows, store.Range{From: slices.Concat(base.Row, r.From), To: slices.Concat(base.Row, r.To)})
	}
	err = t.v.traced(ctx, Operation{Name: "scan", Table: t, Count: len(rows)}, func(ctx context.Context) error {
		if entries, err = t.v.Store.Scan(ctx, t.Schema.Table, base.Partition, rows); errors.Is(err, store.ErrNoTable) {
			return nil
		}
		return err
	})
	return entries, err
}

// NewPage is a page to write. Its Stamp and At are those of its newest answer.
type NewPage struct {
	Name []byte
	Record
}

// Owns reports whether p is in the row that this instance would write.
func (t *Table) Owns(p Page) bool { return bytes.HasSuffix(p.row, t.v.instance[:]) }

// ReplacePages writes pages and only then removes those that they replace, so
// that a failure half-way uncovers nothing. floor is the Floor that was read.
func (t *Table) ReplacePages(ctx context.Context, a *Address, floor int64, pages []NewPage, replaced []Page) error {
	v, binding := t.v, t.state.Load().binding
	if binding == nil {
		return store.ErrNoTable
	}
	var puts, deletes []store.Mutation
	written := map[string]bool{}
	now := v.now()
	stamp := int64(v.Stamp(a, Time(now)))
	for _, p := range replaced {
		// A page is judged by its stamp when it cannot be read, so that must not
		// be below the stamp of any answer in it.
		stamp = max(stamp, p.Stamp+1)
	}
	stamp = int64(v.Stamp(a, Time(stamp)))
	for _, p := range pages {
		put, err := t.encode(binding, a.key(slices.Concat([]byte{pageRow}, p.Name, v.instance[:])...), p.Record, now)
		if err != nil {
			return errors.Join(store.ErrInvalid, err)
		}
		put.Stamp = stamp
		puts, written[string(put.Key.Row)] = append(puts, put), true
	}
	for _, p := range replaced {
		if !written[string(p.row)] {
			key := store.Key{Partition: a.key().Partition, Row: p.row}
			deletes = append(deletes, store.Mutation{Op: store.Delete, Table: t.Schema.Table, Key: key, Stamp: p.Stamp})
		}
	}
	if err := t.direct(ctx, puts); err != nil {
		return err
	}
	if err := t.direct(ctx, deletes); err != nil || !t.PerUser {
		return err
	}

	// An erasure that landed since the read has voided what we wrote, but its
	// bytes would stay. Merging again takes them out.
	floors, err := t.scan(ctx, a, nil)
	if err == nil && slices.ContainsFunc(floors, func(e store.Entry) bool { return e.Stamp > floor }) {
		return ErrFloorRose
	}
	return err
}

// ErrFloorRose asks for a merge to be repeated.
var ErrFloorRose = errors.New("a delete landed during the merge")
