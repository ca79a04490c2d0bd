package storage

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/store"
)

// A process that starts after its clock was set back, or beside one whose clock
// is fast, finds stamps in the store that beat all of its own. Their answers are
// not served while they are in the future, but they would come back once the
// clock caught up, in spite of every answer and delete since.
//
// Taking on the later time would let one bad clock age a whole fleet's answers.
// So instances only mark their time in the catalogue, and one that finds itself
// behind deletes at the later time what it cannot overwrite.
const (
	// maxSkew is how far ahead of ours another instance's clock may be.
	maxSkew   = time.Minute
	markEvery = 20 * time.Second

	partitionClock = "clock"
)

// InFuture reports whether a time is further ahead than skew explains.
func InFuture(at, now int64) bool { return at-now > maxSkew.Microseconds() }

// marks is what is known of other clocks.
type marks struct {
	latest atomic.Int64 // in the store
	read   atomic.Int64 // when that was read
	warned atomic.Bool
}

// readMark learns the latest time that any instance has marked.
func (v *Storage) readMark(ctx context.Context) error {
	entries, err := v.Store.Scan(ctx, store.Catalog, []byte(partitionClock), []store.Range{{}})
	if err != nil {
		return err
	}
	latest, now := int64(0), v.now()
	if len(entries) > 0 {
		latest = entries[0].Stamp
	}
	v.marks.latest.Store(latest)
	v.marks.read.Store(now)
	if InFuture(latest, now) && !v.marks.warned.Swap(true) {
		v.Logger.Warn("lastgood: the store was written by a clock that is ahead of this one, so what changes now has no fallback until that time; check the instances' clocks",
			"ahead", micros(latest-now).Round(time.Second))
	}
	return nil
}

// mark exchanges times with the store, unless it has just done so.
func (v *Storage) mark(ctx context.Context) error {
	if v.now()-v.marks.read.Load() < markEvery.Microseconds() {
		return nil
	}
	if err := v.readMark(ctx); err != nil || v.now()-v.marks.latest.Load() < markEvery.Microseconds()/2 {
		return err
	}
	return v.putRecord(ctx, partitionClock, "", struct{}{}, store.TombstoneLife)
}

// lift raises the stamp of a delete above what a later clock may have written.
func (v *Storage) lift(stamp int64) int64 {
	if latest := v.marks.latest.Load(); InFuture(latest, v.now()) {
		return max(stamp, latest+maxSkew.Microseconds())
	}
	return stamp
}

// overrule deletes the cells from the future that would beat puts.
func (v *Storage) overrule(ctx context.Context, mutations []store.Mutation) error {
	now := v.now()
	if !InFuture(v.marks.latest.Load(), now) {
		return nil
	}
	keys := map[string][]store.Key{}
	for _, m := range mutations {
		if m.Op == store.Put && !InFuture(m.Stamp, now) {
			keys[m.Table] = append(keys[m.Table], m.Key)
		}
	}
	var deletes []store.Mutation
	for table, keys := range keys {
		entries, err := v.Store.Get(ctx, table, keys)
		if err != nil && !errors.Is(err, store.ErrNoTable) {
			return err
		}
		for i, e := range entries {
			if InFuture(e.Stamp, now) {
				deletes = append(deletes, store.Mutation{Op: store.Delete, Table: table, Key: keys[i], Stamp: e.Stamp})
			}
		}
	}
	return v.apply(ctx, deletes...)
}
