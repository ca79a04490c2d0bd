package storage

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store"
)

// Spec describes one method's table.
type Spec struct {
	Name      string
	Schema    codec.Method
	PerUser   bool
	Retention time.Duration
	MaxAge    time.Duration

	// NewReader returns whatever decodes the values of a writer's layout.
	NewReader func(*codec.Layout) (any, error)

	// Merge is set for a table of pages. It folds queued answers into the
	// stored pages of their resource, and may be repeated.
	Merge func(context.Context, *Address, []Record) error
}

// A Table holds one method's answers.
type Table struct {
	Spec
	v         *Storage
	keyPrefix []byte
	layout    codec.LayoutID // of the values that this process encodes
	created   int64

	state      atomic.Pointer[tableState]
	readers    sync.Map // codec.LayoutID to reader
	orders     atomic.Pointer[orders]
	registered atomic.Int64
	sampler    sampler
	skipped    tally
	unusable   tally

	// Guarded by the vault's mutex.
	deletes, puts, deferred  list.List // of *write, oldest first
	retryAt                  int64
	retryWait                time.Duration
	written, merged, retried uint64
}

// tableState is the outcome of migration: a binding, a refusal, or neither yet.
type tableState struct {
	binding *codec.Binding
	refusal error
	since   int64
	floor   int64 // puts up to this stamp may belong to an erased user
}

type reader struct {
	decoder any
	err     error
}

// NewTable adds a table, which is migrated when it is first used.
func (v *Storage) NewTable(spec Spec) (*Table, error) {
	t := &Table{
		Spec:      spec,
		v:         v,
		keyPrefix: keyPrefix(spec.Schema.Table, spec.PerUser),
		layout:    spec.Schema.Value.ID(),
		created:   v.now(),
	}
	t.state.Store(&tableState{})
	t.sampler.budget, t.sampler.started = &v.sampleBudget, t.created

	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil, ErrClosed
	}
	for _, other := range v.tables {
		if other.Name == t.Name {
			return nil, errors.New("this cache already has a method of that name; make each method once and share it, or choose another name")
		}
		if other.Schema.Table == t.Schema.Table {
			return nil, fmt.Errorf("method %q already uses the table %q; give each method its own", other.Name, t.Schema.Table)
		}
	}
	v.tables = append(v.tables, t)
	if v.Samples > 0 {
		v.sampleBudget.Store(int64(max(v.Samples/len(v.tables), min(v.Samples, minSamples))))
	}
	t.orders.Store(v.control.ordersFor(t.Schema.Table))
	return t, nil
}

// MigrationErr returns why the table cannot be migrated, or nil.
func (t *Table) MigrationErr() error { return t.state.Load().refusal }

// Record is one encoded answer.
type Record struct {
	Value string
	// Reader decodes Value. It is nil for a value in this process's own layout.
	Reader any
	Stamp  int64 // when the call began; zero means no record
	At     Time  // when the backend answered
	layout codec.LayoutID
}

// encode turns a record of this process into the put that stores it.
func (t *Table) encode(b *codec.Binding, key store.Key, r Record, now int64) (store.Mutation, error) {
	value, err := b.Convert(nil, r.Value)
	if err != nil {
		return store.Mutation{}, err
	}
	cell, err := t.v.keyring.seal(t.Schema.Table, key, codec.Cell{Layout: b.Layout().ID(), Time: int64(r.At), Value: value})
	if err != nil {
		return store.Mutation{}, err
	}
	// Counted from the stamp, so that an older answer never outlives a newer one.
	ttl := max(t.Retention-micros(now-r.Stamp), time.Second)
	return store.Mutation{
		Op: store.Put, Table: t.Schema.Table, Key: key, Stamp: r.Stamp, TTL: ttl,
		Cell: cell.Append(make([]byte, 0, len(value)+128), key.Partition, key.Row),
	}, nil
}

// decode opens a stored cell. One that can never be used is counted, and comes
// back as a record with ok false. The error is trouble with the store.
func (t *Table) decode(ctx context.Context, key store.Key, e store.Entry) (r Record, ok bool, err error) {
	r.Stamp = e.Stamp
	cell, err := codec.ParseCell(e.Cell, key.Partition, key.Row)
	if err != nil {
		t.Unusable(MissCorrupt, err)
		return r, false, nil
	}
	value, err := t.v.keyring.open(t.Schema.Table, key, cell)
	if err != nil {
		t.Unusable(MissSealed, err)
		return r, false, nil
	}
	rd, err := t.reader(ctx, cell.Layout)
	if err != nil {
		return r, false, err
	}
	if rd.err != nil {
		t.Unusable(MissLayout, rd.err)
		return r, false, nil //nolint:nilerr // a miss, and no trouble with the store
	}
	return Record{Value: string(value), Reader: rd.decoder, Stamp: e.Stamp, At: Time(cell.Time), layout: cell.Layout}, true, nil
}

func (t *Table) reader(ctx context.Context, id codec.LayoutID) (reader, error) {
	if id == t.layout {
		return reader{}, nil
	}
	if known, ok := t.readers.Load(id); ok {
		return known.(reader), nil
	}
	layout, err := migrate.Layout(ctx, t.v.Store, t.Schema.Table, id)
	if err != nil {
		if !errors.Is(err, migrate.ErrNoLayout) {
			return reader{}, err
		}
		// Not remembered, since its writer may yet restore it.
		return reader{err: err}, nil //nolint:nilerr // the store did answer
	}
	var rd reader
	rd.decoder, rd.err = t.NewReader(layout)
	t.readers.Store(id, rd)
	return rd, nil
}

// Servable reports whether an answer from between first and last may be served
// now, and counts it if not.
func (t *Table) Servable(first int64, last, now Time) bool {
	reason, cause := t.objection(first, int64(last), int64(now))
	if cause != nil {
		t.Unusable(reason, cause)
	}
	return cause == nil
}

// WouldServe is Servable with nothing counted.
func (t *Table) WouldServe(first int64, last, now Time) bool {
	_, cause := t.objection(first, int64(last), int64(now))
	return cause == nil
}

func (t *Table) objection(first, last, now int64) (reason string, cause error) {
	switch {
	case now-last > t.MaxAge.Microseconds():
		return MissTooOld, errTooOld
	case InFuture(last, now):
		return MissFuture, errFuture
	case t.orders.Load().purged(min(first, last), last):
		return MissPurged, errPurged
	}
	return "", nil
}
