package local

import (
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// stayWide is how long a shard whose deletes were widened goes on widening them
// during a burst. That keeps the burst from reaching the table's other shards.
const stayWide = time.Minute

// A tombstone is a queued delete. It has no entry, which keeps it small.
type tombstone struct {
	address cell.Address
	stamp   cell.Stamp
	link    any
	ticket  uint64
	node    node[tombstone]
	scope   cell.Scope
	taken   bool // the writer has it, so a later delete needs a tombstone of its own
}

// Delete hides at once the answers that scope covers at a, and queues their removal.
// It is never dropped: if there is no room, the table with the most deletes trades
// those of one shard for a single one that covers the shard.
func (t *Table) Delete(a *cell.Address, scope cell.Scope, c *cell.Change) {
	st := t.state
	if st.deletes.used.Load() >= st.deletes.limit {
		st.largest(func(t *Table) *share { return &t.deletes }).widenFullestShard(c.Now)
	}
	var lost error
	s := t.lock(a)
	switch {
	case st.phase.Load() == closed:
		if !c.Awaited {
			st.lostDelete.Store(true)
			lost = ErrClosed
		}
	case s.widened > c.Now.Add(-stayWide) && t.deletes.held.Load() > st.deletes.limit/2:
		s.queueShardDelete(c.Stamp)
		lost = ErrWideDelete
	default:
		s.queueDelete(a, scope, c.Stamp).link = c.Link
	}
	s.hide(a.ID(), c.Stamp)
	s.mu.Unlock()
	if lost != nil {
		t.lost(lost, 1)
	}
}

// Hide is Delete for what the store no longer has.
func (t *Table) Hide(a *cell.Address, scope cell.Scope, stamp cell.Stamp) {
	s := t.lock(a)
	defer s.mu.Unlock()
	if scope == cell.ScopeShard {
		s.floor = max(s.floor, stamp)
		return
	}
	s.hide(a.ID(), stamp)
	s.landed.raise(a.ID(), stamp)
}

// hide applies a delete to the entry and the group with its id.
func (s *shard) hide(id cell.ID, stamp cell.Stamp) {
	if g := s.groups[id]; g != nil {
		g.deleted = max(g.deleted, stamp)
	}
	if e := s.entries[id]; e != nil {
		e.deleted, e.read = max(e.deleted, stamp), nil
		// Parts are left to the merger, since to go through them takes long.
		if !s.table.paged && s.discardUpTo(e, stamp, nil) {
			s.counts.Merged++
		}
		s.release(e)
	}
}

// queueDelete returns the tombstone that now stands for the delete.
func (s *shard) queueDelete(a *cell.Address, scope cell.Scope, stamp cell.Stamp) *tombstone {
	d := s.tombstones[a.ID()]
	if d != nil {
		scope, stamp = max(scope, d.scope), max(stamp, d.stamp)
	}
	if d != nil && !d.taken {
		s.counts.Merged++
		d.scope, d.stamp = scope, stamp
		return d
	}
	s.tickets++
	s.queued++
	s.table.deletes.add(1)
	d = &tombstone{address: *a, scope: scope, stamp: stamp, ticket: s.tickets}
	d.node.element = d
	if s.tombstones == nil {
		s.tombstones = map[cell.ID]*tombstone{}
	}
	s.tombstones[a.ID()] = d
	s.deletes.pushBack(&d.node)

	st := s.table.state
	st.Writes.Send()
	if st.Pressed() {
		st.Hurry.Send()
	}
	return d
}

func (s *shard) queueShardDelete(stamp cell.Stamp) *tombstone {
	s.floor = max(s.floor, stamp)
	return s.queueDelete(new(cell.ShardAddress(s.index)), cell.ScopeShard, stamp)
}

// removeTombstone takes d out of the queue. A cause means that it is lost.
func (s *shard) removeTombstone(d *tombstone, cause error) {
	if !d.taken {
		s.deletes.remove(&d.node)
	}
	if id := d.address.ID(); s.tombstones[id] == d {
		delete(s.tombstones, id)
	}
	if len(s.tombstones) == 0 {
		s.tombstones = nil // a map never gives back what a burst made it take
	}
	s.queued--
	s.table.deletes.add(-1)
	s.tellWaiters(d.ticket, 0, cause)
}

func (t *Table) widenFullestShard(now cell.Time) {
	var fullest *shard
	most := 0
	t.eachShard(func(s *shard) {
		if len(s.tombstones) > most && s.deletes.front != s.deletes.back {
			fullest, most = s, len(s.tombstones)
		}
	})
	if fullest == nil {
		return
	}
	fullest.mu.Lock()
	n := 0
	// Another caller may have made room meanwhile.
	if t.deletes.used.Load() >= t.deletes.limit {
		n = fullest.widen(now)
	}
	fullest.mu.Unlock()
	if n > 0 {
		t.lost(ErrWideDelete, n)
	}
}

// WidenDeletes trades the table's queued deletes for one in each shard, if there
// are more than atMost. It is for when there is no time left to write them all.
func (t *Table) WidenDeletes(atMost int, now cell.Time) {
	if t.deletes.held.Load() <= int64(atMost) {
		return
	}
	n := 0
	t.eachShard(func(s *shard) { n += s.widen(now) })
	t.lost(ErrWideDelete, n)
}

// widen replaces the deletes that the writer has not taken with one that covers
// the shard, and returns how many they were.
func (s *shard) widen(now cell.Time) (n int) {
	var wide *tombstone
	for next := s.deletes.front; next != nil; {
		d := next.element
		next = next.next
		if d.scope == cell.ScopeShard {
			continue
		}
		if wide == nil {
			wide = s.queueShardDelete(d.stamp)
		}
		s.floor, wide.stamp = max(s.floor, d.stamp), max(wide.stamp, d.stamp)
		s.inheritTicket(wide, d.ticket)
		s.removeTombstone(d, nil)
		s.widened = now
		n++
	}
	return n
}
