package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/local"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store"
)

const (
	writeTimeout = 30 * time.Second
	maxLinks     = 128 // what the OpenTelemetry SDK keeps on a span
)

// A batch is the jobs of one write to the store.
type batch struct {
	jobs    []local.Job
	origins []origin // of each job
}

// An origin is a job's table, and its migration when the job was taken.
type origin struct {
	table     *Table
	migration *migrate.State
}

// write stores a batch and finishes it.
func (w *writer) write(b *batch) (churning bool) {
	now := w.Now()
	op := Operation{Name: "write", Table: b.origins[0].table}
	mutations := make([]store.Mutation, 0, len(b.jobs))
	owners := make([]int, 0, len(b.jobs)) // the job of each mutation
	var scratch []byte
	for i := range b.jobs {
		j, o := &b.jobs[i], b.origins[i]
		mutations = o.appendMutations(mutations, j, now, &scratch)
		for len(owners) < len(mutations) {
			owners = append(owners, i)
		}
		if j.Link != nil && len(op.Links) < maxLinks {
			op.Links = append(op.Links, j.Link)
		}
		if o.table != op.Table {
			op.Table = nil
		}
	}
	op.Count = len(mutations)
	for i, err := range w.store(op, mutations) {
		b.origins[owners[i]].failed(&b.jobs[owners[i]], err)
	}
	return w.finish(b)
}

// store returns nil, or else one error for each mutation.
func (w *writer) store(op Operation, mutations []store.Mutation) (errs []error) {
	if len(mutations) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.life, writeTimeout)
	defer cancel()
	err := w.traced(ctx, op, func(ctx context.Context) error {
		if err := w.deleteFutureCells(ctx, mutations); err != nil {
			return err
		}
		errs = w.Store.Write(ctx, mutations)
		return cmp.Or(errs...)
	})
	if err != nil && len(errs) != len(mutations) {
		return slices.Repeat([]error{err}, len(mutations))
	}
	return errs
}

// appendMutations appends what stores a put or a delete, or else notes in j why it cannot be.
func (o origin) appendMutations(dst []store.Mutation, j *local.Job, now Time, scratch *[]byte) []store.Mutation {
	t := o.table
	if j.Delete != 0 {
		dst, j.Err = t.deleter.appendQueued(dst, j, t.storage.peers.RaiseForSkew(j.Delete, now))
		return dst
	}
	if reason, cause := o.whyNotWritable(j.Record.Stamp, now); cause != nil {
		o.giveUp(j, reason, cause)
		return dst
	}
	put, err := t.encode(o.migration.Binding, j.Address.Key(), &j.Record, now, scratch)
	if err != nil {
		o.failed(j, errors.Join(store.ErrInvalid, err))
		return dst
	}
	return append(dst, put)
}

func (o origin) whyNotWritable(stamp Stamp, now Time) (reason string, cause error) {
	if o.migration.Err != nil {
		return SkipSchema, o.migration.Err
	}
	if now.Sub(stamp.Time()) > cell.MaxQueued {
		return SkipQueuedTooLong, errQueuedTooLong
	}
	return "", nil
}

// linkKey carries a merge's link to the write that ends it.
type linkKey struct{}

// merge folds the parts of j into their pages, and leaves its fate in it.
func (w *writer) merge(o origin, j *local.Job) {
	var parts []Record
	now := w.Now()
	for _, part := range j.Parts {
		if reason, cause := o.whyNotWritable(part.Stamp, now); cause != nil {
			o.giveUp(j, reason, cause)
		} else {
			parts = append(parts, part)
		}
	}
	if parts == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithValue(w.life, linkKey{}, j.Link), writeTimeout)
	defer cancel()
	o.failed(j, guard(func() error { return o.table.Merge(ctx, &j.Address, parts) }))
}

// failed sorts an error from the store, which may be nil. A delete is never given up.
func (o origin) failed(j *local.Job, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, store.ErrNoTable) {
		if o.migration.Err != nil {
			return // there is nothing to delete
		}
		o.table.migration.Reset(o.migration) // someone dropped it
	}
	if j.Delete != 0 || !errors.Is(err, store.ErrTooLarge) && !errors.Is(err, store.ErrInvalid) {
		j.Err = err
		return
	}
	o.giveUp(j, SkipRefused, err)
	if j.Parts == nil {
		// The answer before it is known to be outdated.
		o.table.QueueDelete(&j.Address, &Change{Stamp: j.Record.Stamp, Now: o.table.Now()})
	}
}

// giveUp counts a job that will never be stored, once.
func (o origin) giveUp(j *local.Job, reason string, cause error) {
	if j.Lost != nil {
		return
	}
	j.Lost = cause
	o.table.Skip(reason, cause)
	if j.Outdates != 0 {
		o.table.QueueDeleteResource(&j.Address, &Change{Stamp: j.Outdates, Now: o.table.Now()})
	}
}

// deleteFutureCells removes the cells from a later clock that would beat puts.
func (w *writer) deleteFutureCells(ctx context.Context, mutations []store.Mutation) error {
	now := w.Now()
	if !w.peers.Ahead(now) {
		return nil
	}
	keys := map[string][]store.Key{}
	for _, m := range mutations {
		if m.Op == store.Put && !cell.InFuture(Time(m.Stamp), now) {
			keys[m.Table] = append(keys[m.Table], m.Key)
		}
	}
	var deletes []store.Mutation
	for table, keys := range keys {
		entries, err := w.Store.Get(ctx, table, keys)
		if err != nil && !errors.Is(err, store.ErrNoTable) {
			return err
		}
		for i, e := range entries {
			if cell.InFuture(Time(e.Stamp), now) {
				deletes = append(deletes, store.Mutation{Op: store.Delete, Table: table, Key: keys[i], Stamp: e.Stamp})
			}
		}
	}
	return w.apply(ctx, deletes...)
}
