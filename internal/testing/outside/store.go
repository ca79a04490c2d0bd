package outside

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// Database stands in for a server. It keeps its tombstones for ever.
type Database struct {
	mu         sync.Mutex
	schema     codec.Schema
	partitions map[address]*partition
	holder     *lock
}

type address struct{ table, partition string }

type partition struct {
	rows     map[string]row
	erasures []store.Mutation // the range deletes
}

type row struct {
	stamp   int64
	cell    []byte    // nil for a tombstone
	expires time.Time // zero for never
}

// Open returns a handle on the database, as one process would hold.
func (d *Database) Open() store.Store { return &handle{Database: d} }

type handle struct {
	*Database
	closed bool
}

// locked runs use under the database's mutex, unless the call must fail.
func (h *handle) locked(ctx context.Context, use func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return storeutil.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return use()
}

// inPartition runs use on a partition of a table that exists.
func (h *handle) inPartition(ctx context.Context, table string, name []byte, use func(*partition)) error {
	return h.locked(ctx, func() error {
		if !slices.ContainsFunc(h.schema.Tables, func(t codec.Table) bool { return t.Name == table }) {
			return storeutil.NoTable(table)
		}
		if h.partitions == nil {
			h.partitions = map[address]*partition{}
		}
		at := address{table, string(name)}
		if h.partitions[at] == nil {
			h.partitions[at] = &partition{rows: map[string]row{}}
		}
		use(h.partitions[at])
		return nil
	})
}

func (h *handle) Write(ctx context.Context, mutations []store.Mutation) []error {
	errs := make([]error, len(mutations))
	for i, m := range mutations {
		errs[i] = storeutil.CheckMutation(&m)
		if errs[i] == nil {
			errs[i] = h.inPartition(ctx, m.Table, m.Key.Partition, func(p *partition) { p.apply(m) })
		}
	}
	return storeutil.Outcome(errs)
}

func (p *partition) apply(m store.Mutation) {
	if m.Op == store.DeleteRange {
		rows := store.Range{From: bytes.Clone(m.Rows.From), To: bytes.Clone(m.Rows.To)}
		p.erasures = append(p.erasures, store.Mutation{Rows: rows, Stamp: m.Stamp})
		return
	}
	next, old := row{stamp: m.Stamp}, p.rows[string(m.Key.Row)]
	if m.Op == store.Put {
		next.cell = bytes.Clone(m.Cell)
	}
	if m.TTL > 0 {
		next.expires = time.Now().Add(time.Duration(storeutil.Seconds(m.TTL)) * time.Second)
	}
	if next.stamp > old.stamp || next.stamp == old.stamp && m.Op == store.Delete {
		p.rows[string(m.Key.Row)] = next
	}
}

// entry has a nil Cell unless the row is live.
func (p *partition) entry(name string) store.Entry {
	r := p.rows[name]
	hides := func(m store.Mutation) bool { return m.Stamp >= r.stamp && storeutil.Contains(m.Rows, []byte(name)) }
	if !r.expires.IsZero() && time.Now().After(r.expires) || slices.ContainsFunc(p.erasures, hides) {
		return store.Entry{}
	}
	return store.Entry{Row: []byte(name), Stamp: r.stamp, Cell: bytes.Clone(r.cell)}
}

func (h *handle) Get(ctx context.Context, table string, keys []store.Key) ([]store.Entry, error) {
	if err := storeutil.CheckKeys(keys...); err != nil {
		return nil, err
	}
	entries := make([]store.Entry, len(keys))
	for i, key := range keys {
		err := h.inPartition(ctx, table, key.Partition, func(p *partition) { entries[i] = p.entry(string(key.Row)) })
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (h *handle) Scan(ctx context.Context, table string, name []byte, ranges []store.Range) ([]store.Entry, error) {
	if err := storeutil.CheckRanges(name, ranges...); err != nil {
		return nil, err
	}
	var entries []store.Entry
	var size int64
	err := h.inPartition(ctx, table, name, func(p *partition) {
		for _, row := range slices.Sorted(maps.Keys(p.rows)) {
			if !slices.ContainsFunc(ranges, func(r store.Range) bool { return storeutil.Contains(r, []byte(row)) }) {
				continue
			}
			if e := p.entry(row); e.Cell != nil && size <= store.MaxScanBytes {
				entries, size = append(entries, e), size+int64(len(e.Cell))
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return entries, storeutil.CheckScanSize(size)
}

func (h *handle) Schema(ctx context.Context) (schema codec.Schema, err error) {
	err = h.locked(ctx, func() error {
		schema = storeutil.Clone(h.schema)
		return nil
	})
	return schema, err
}

type lock struct{ *handle }

func (h *handle) Lock(ctx context.Context) (store.Lock, error) {
	l, won := &lock{h}, false
	backoff := storeutil.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}
	for {
		err := h.locked(ctx, func() error {
			if h.holder == nil || h.holder.closed {
				h.holder, won = l, true
			}
			return nil
		})
		if won {
			return l, nil
		}
		if err == nil {
			err = backoff.Wait(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *lock) Apply(ctx context.Context, step codec.Step) error {
	return l.locked(ctx, func() (err error) {
		if l.holder != l {
			return storeutil.ErrUnlocked
		}
		l.schema, err = storeutil.Apply(l.schema, step)
		return err
	})
}

func (l *lock) Unlock(ctx context.Context) error {
	return l.locked(ctx, func() error {
		if l.holder == l {
			l.holder = nil
		}
		return nil
	})
}

func (h *handle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	return nil
}
