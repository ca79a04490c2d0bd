package storage

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/store"
)

// Change says when and by whom a write was made.
type Change struct {
	Stamp Stamp
	At    Time // when the backend answered
	Now   Time
	Link  any // ties the background write to its call, for tracing
	// Bulk marks a warm-up, which has waited for room: it is never dropped, and
	// does not push live traffic out of the LRU tier.
	Bulk bool
}

// Put accepts an answer. It copies value and never waits for the store.
func (t *Table) Put(a *Address, value []byte, c *Change) {
	v := t.v
	v.mu.Lock()
	defer v.unlock()
	var l local
	v.lookup(a, &l)
	r := Record{Value: l.Value, Stamp: int64(c.Stamp), At: c.At}
	same := l.Stamp != 0 && l.Value == string(value)
	if !same {
		// A large copy must not hold up other calls.
		if len(value) > 4<<10 {
			v.mu.Unlock()
			r.Value = string(value)
			v.mu.Lock()
			v.lookup(a, &l)
		} else {
			r.Value = string(value)
		}
	}
	if v.closed {
		v.skipLater(t, SkipClosed, ErrClosed)
		return
	}
	if int64(c.Stamp) <= max(l.Stamp, l.deleted) {
		t.merged++
		return
	}

	v.overtake(a, 0)
	stripe := a.resource.stripe()
	checked := min(int64(c.Stamp), int64(c.Now))
	if int64(c.Stamp) <= v.memory.forgotten[stripe] {
		checked = 0
	}
	if !c.Bulk || l.cached != nil {
		v.memory.set(a, l.cached, r, checked)
	}

	w := l.write
	growth := int64(len(value)) + writeOverhead
	if w != nil {
		growth -= w.size
	}
	if growth > 0 && v.queue.bytes+growth > v.QueueBytes && !c.Bulk {
		v.memory.forget(stripe, int64(c.Stamp))
		v.skipLater(t, SkipQueueFull, errQueueFull)
		return
	}
	if w == nil {
		w = v.queue.add(t, a, *c)
		recent := v.queue.recentFor(a.id)
		w.urgent = int64(c.Now)-recent.at > time.Minute.Microseconds() || recent.at <= l.deleted ||
			recent.sum != v.queue.fingerprint(a.id, r.Value)
	} else {
		t.merged++
		w.urgent = w.urgent || !same || w.Stamp != l.Stamp
	}
	w.Record, w.checked, w.link = r, checked, c.Link
	v.touch(w)
}

// QueueDelete hides the answer at a at once, and queues its removal.
func (t *Table) QueueDelete(a *Address, c *Change) { t.delete(a, *c, false) }

// QueueDeleteResource is QueueDelete for every variant or page of a's resource.
func (t *Table) QueueDeleteResource(a *Address, c *Change) {
	whole := a.whole()
	t.delete(&whole, *c, true)
}

func (t *Table) delete(a *Address, c Change, whole bool) {
	v := t.v
	v.mu.Lock()
	defer v.unlock()
	if whole {
		v.memory.addDrop(a.resource, int64(c.Stamp), int64(c.Now))
	}
	v.overtake(a, int64(c.Stamp))
	if old := v.memory.get(a.id); old != nil && old.Stamp <= int64(c.Stamp) {
		v.memory.remove(a.id)
	}
	v.queue.recentFor(a.id).at = 0

	w := v.queue.writes[a.id]
	switch {
	case v.closed:
		v.loseDelete(t, a, int64(c.Stamp), SkipClosed, ErrClosed)
		return
	case w != nil:
		t.merged++
	case v.makeRoom():
		w = v.queue.add(t, a, c)
	default:
		v.loseDelete(t, a, int64(c.Stamp), SkipDeleteLost, errDeleteLost)
		return
	}
	if w.Stamp <= int64(c.Stamp) {
		w.Record, w.link = Record{}, c.Link
	}
	w.deleted, w.whole, w.urgent = max(w.deleted, int64(c.Stamp)), whole, true
	v.touch(w)
}

// loseDelete makes sure that at least this process never serves what the
// backend has withdrawn.
func (v *Storage) loseDelete(t *Table, a *Address, stamp int64, reason string, cause error) {
	old, _ := v.memory.lost.Peek(a.id)
	v.memory.lost.Add(a.id, lostDelete{max(stamp, old.stamp), a.resource.stripe()})
	v.skipLater(t, reason, cause)
}

// DeleteDurably deletes the answers at addresses, and returns once the store has the
// deletes. If it fails they stay queued.
func (t *Table) DeleteDurably(ctx context.Context, addresses ...Address) error {
	return t.forget(ctx, addresses, t.Merge != nil)
}

// DeleteResourceDurably is DeleteDurably for every variant of a's resource.
func (t *Table) DeleteResourceDurably(ctx context.Context, a Address) error {
	return t.forget(ctx, []Address{a.whole()}, true)
}

func (t *Table) forget(ctx context.Context, addresses []Address, whole bool) error {
	v := t.v
	if v.ctx.Err() != nil {
		return ErrClosed
	}
	now := v.Now()
	c := Change{Stamp: v.StampAll(addresses, now), Now: now}
	for i := range addresses {
		t.delete(&addresses[i], c, whole)
	}
	// The table must exist first, or another instance's queued put could follow.
	if err := t.settled(ctx); err != nil {
		return err
	}
	var mutations []store.Mutation
	for i := range addresses {
		mutations = append(mutations, t.deletion(&addresses[i], int64(c.Stamp), whole)...)
	}
	return t.direct(ctx, mutations)
}

// direct writes past the queue.
func (t *Table) direct(ctx context.Context, mutations []store.Mutation) error {
	if len(mutations) == 0 {
		return nil
	}
	op := Operation{Name: "write", Table: t, Count: len(mutations)}
	if link := ctx.Value(linkKey{}); link != nil {
		op.Links = []any{link}
	}
	err := t.v.traced(ctx, op, func(ctx context.Context) error {
		return t.v.apply(ctx, mutations...)
	})
	if errors.Is(err, store.ErrNoTable) && t.MigrationErr() != nil {
		return nil //nolint:nilerr // only deletes are written then, and there is nothing to delete
	}
	return err
}

// deletion returns the mutations of a delete.
func (t *Table) deletion(a *Address, stamp int64, whole bool) []store.Mutation {
	stamp = t.v.lift(stamp)
	m := store.Mutation{Op: store.Delete, Table: t.Schema.Table, Key: a.key(), Stamp: stamp}
	switch {
	case !whole:
		return []store.Mutation{m}
	case t.Merge == nil:
		m.Op, m.Rows = store.DeleteRange, prefixed(m.Key.Row)
		return []store.Mutation{m}
	default:
		m.Op, m.Rows = store.DeleteRange, prefixed(a.key(pageRow).Row)
		return []store.Mutation{floorAt(m.Table, a.key(floorRow), stamp, t.Retention), m}
	}
}
