package storage

import (
	"context"
	"errors"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/local"
	"github.com/lastgood/lastgood/store"
)

// runReads checks the addresses of slots against the store, and delivers the results.
func (t *Table) runReads(ctx context.Context, slots []*slot) {
	now := t.Now()
	reads := make([]*local.Read, 0, len(slots))
	bulk := true
	for i, sl := range slots {
		if i == 0 || sl.request != slots[i-1].request {
			bulk = bulk && sl.request.ctx.Value(bulkKey{}) != nil
		}
		if r := t.local.BeginRead(&sl.address, now, sl); r != nil {
			r.Err = errReadAborted
			reads = append(reads, r)
		}
	}
	if len(reads) == 0 {
		return
	}
	var err error
	defer func() {
		for _, r := range reads {
			if r.Err != nil && err != nil {
				r.Err = err
			}
			t.local.FinishRead(r, bulk)
		}
	}()
	err = guard(func() error { return t.check(ctx, reads) })
	timedOut := err != nil && ctx.Err() != nil
	t.readTimedOut.Store(timedOut)
	if !timedOut {
		t.storage.stalled.Store(false)
	}
}

// check finds the newest answer for each read, and clears its error if it does.
func (t *Table) check(ctx context.Context, reads []*local.Read) error {
	if err := t.storage.board.Refresh(ctx); err != nil {
		return err
	}
	unsure, err := t.compare(ctx, reads)
	if err != nil || len(unsure) == 0 {
		return err
	}
	// The store has nothing, and our answer is not written yet. Only the store
	// knows whether another instance deleted it, so write it and look again.
	if err := t.migration.Await(ctx); err != nil {
		return err
	}
	o, now := origin{t, t.migration.State()}, t.Now()
	var puts []store.Mutation
	var scratch []byte
	for _, r := range unsure {
		r.Queued = false
		_, cause := o.whyNotWritable(r.Local.Stamp, now)
		if cause != nil || o.migration.Pending() || t.local.Refused(r.Local.Stamp) {
			continue
		}
		// The writer counts an answer that cannot be encoded.
		if put, err := t.encode(o.migration.Binding, r.Address.Key(), &r.Local, now, &scratch); err == nil {
			puts = append(puts, put)
		}
	}
	if err := t.writeNow(ctx, puts); err != nil {
		return err
	}
	_, err = t.compare(ctx, unsure)
	return err
}

// compare settles the reads that one look at the store can, and returns the others.
func (t *Table) compare(ctx context.Context, reads []*local.Read) (unsure []*local.Read, err error) {
	keys := make([]store.Key, len(reads))
	for i, r := range reads {
		keys[i] = r.Address.Key()
	}
	hasFloor := func(r *local.Read) bool { return r.Address.HasUser() && r.Address.IsVariant() }
	for _, r := range reads {
		if hasFloor(r) {
			keys = append(keys, r.Address.FloorKey())
		}
	}
	entries, err := t.get(ctx, keys)
	if err != nil {
		return nil, err
	}
	floors := entries[len(reads):]
	for i, r := range reads {
		if hasFloor(r) {
			r.Floor, floors = Stamp(floors[0].Stamp), floors[1:]
		}
		e := entries[i]
		if e.Cell == nil && r.Queued {
			unsure = append(unsure, r)
			continue
		}
		r.Result, r.Err = t.newest(ctx, keys[i], e, &r.Local)
	}
	return unsure, nil
}

// newest chooses between what the store has and our own answer, either of which may be missing.
func (t *Table) newest(ctx context.Context, key store.Key, e store.Entry, ours *Record) (Record, error) {
	if e.Cell == nil {
		return Record{}, nil
	}
	// The store's cell is no newer than our local answer. A tombstone newer than our
	// answer would have removed that cell too, so there is none, and ours is current.
	if Stamp(e.Stamp) <= ours.Stamp {
		return *ours, nil
	}
	stored, err := t.decode(ctx, key, e)
	if !stored.Readable {
		return Record{}, err
	}
	// Kept in memory, an answer from the future would turn away every newer one.
	if cell.InFuture(max(stored.At, stored.Stamp.Time()), t.Now()) {
		t.Unusable(MissFuture, errFuture)
		return Record{}, nil
	}
	return stored.Record, nil
}

func (t *Table) get(ctx context.Context, keys []store.Key) (entries []store.Entry, err error) {
	err = t.storage.traced(ctx, Operation{Name: "get", Table: t, Count: len(keys)}, func(ctx context.Context) error {
		entries, err = t.storage.Store.Get(ctx, t.Schema.Table, keys)
		if errors.Is(err, store.ErrNoTable) {
			entries, err = make([]store.Entry, len(keys)), nil
		}
		return err
	})
	return entries, err
}
