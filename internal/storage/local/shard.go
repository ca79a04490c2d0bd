package local

import (
	"sync"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// A shard is one 64th of a table.
type shard struct {
	mu    sync.Mutex // guards the rest, and every entry, group, write and tombstone in it
	table *Table
	index int

	entries map[cell.ID]*entry
	groups  map[cell.ID]*group
	lru     list[entry] // least recently used first

	urgent, deferred list[write]            // oldest first
	merging          list[write]            // those with parts that the writer has taken
	tombstones       map[cell.ID]*tombstone // the newest that is queued for each address
	deletes          list[tombstone]        // those that the writer has not taken

	floor   cell.Stamp // of the deletes that cover the whole shard
	widened cell.Time  // when this process last made one

	// evicted has the stamps of the answers that memory no longer holds, and landed
	// those of the deletes that have left the queue. A call that began before one
	// of them may have been overtaken.
	evicted, landed highStamps

	queued  int    // writes and tombstones
	tickets uint64 // numbers the changes to the queue, for Flush
	waiters []waiter
	counts  Counts
}

// highStamps remembers, in a fixed space, an upper bound of the stamps given for each id.
type highStamps struct{ slots *[64]cell.Stamp }

func (h *highStamps) raise(id cell.ID, stamp cell.Stamp) {
	if h.slots == nil {
		h.slots = new([64]cell.Stamp)
	}
	slot := &h.slots[int(id[4])%len(h.slots)]
	*slot = max(*slot, stamp)
}

func (h *highStamps) of(id cell.ID) cell.Stamp {
	if h.slots == nil {
		return 0
	}
	return h.slots[int(id[4])%len(h.slots)]
}

// An entry is what is known of one address. It lives while it is in the LRU tier,
// has a queued write or is pinned.
type entry struct {
	address cell.Address
	record  cell.Record // the newest answer
	checked cell.Time   // when that was last known to be the newest anywhere; zero for never

	deleted cell.Stamp
	groups  [2]*group // its resource and its user's partition, if it shares them

	write   *write
	read    *Read  // one that callers may still join
	version uint32 // changes with the record's value
	pins    int32
	holds   int32 // pins that keep the write from the writer

	cached int64 // its bytes in the LRU tier, or zero
	used   int64
	lru    node[entry]
}

// A group lets one delete hide many entries. It lives as long as they do, so a
// delete of what memory does not hold leaves nothing behind.
type group struct {
	deleted cell.Stamp
	members int
}

// groupsOf returns the ids of the groups that a is in, or zero in place of each.
func groupsOf(a *cell.Address) (ids [2]cell.ID) {
	if a.IsVariant() {
		resource := a.Resource()
		ids[0] = resource.ID()
	}
	if a.HasUser() {
		partition := a.UserPartition()
		ids[1] = partition.ID()
	}
	return ids
}

// covering returns the ids of all the deletes that could cover a. Zero is the shard's.
func covering(a *cell.Address) [4]cell.ID {
	groups := groupsOf(a)
	return [4]cell.ID{a.ID(), groups[0], groups[1]}
}

func (t *Table) lock(a *cell.Address) *shard {
	s := &t.shards[a.Shard()]
	s.mu.Lock()
	return s
}

// entry returns the entry at a, which it makes if need be. The caller must give
// it a reason to live, or pass it to release.
func (s *shard) entry(a *cell.Address) *entry {
	if e := s.entries[a.ID()]; e != nil {
		return e
	}
	if s.entries == nil {
		s.entries, s.groups = map[cell.ID]*entry{}, map[cell.ID]*group{}
	}
	e := &entry{address: *a}
	e.lru.element = e
	s.entries[a.ID()] = e
	for i, id := range groupsOf(a) {
		if id == (cell.ID{}) {
			continue
		}
		g := s.groups[id]
		if g == nil {
			g = &group{}
			s.groups[id] = g
		}
		g.members++
		e.groups[i] = g
	}
	if len(s.tombstones) > 0 {
		for _, id := range covering(a) {
			if d := s.tombstones[id]; d != nil {
				e.deleted = max(e.deleted, d.stamp)
			}
		}
	}
	return e
}

// release lets go of whatever e no longer needs, and of e itself if that is all.
func (s *shard) release(e *entry) {
	if e.cached > 0 || e.write != nil {
		return
	}
	s.forget(e)
	if e.pins > 0 {
		return
	}
	delete(s.entries, e.address.ID())
	for i, id := range groupsOf(&e.address) {
		g := e.groups[i]
		if g == nil {
			continue
		}
		g.members--
		if g.members == 0 {
			delete(s.groups, id)
		}
	}
}

// forget drops e's record, and remembers only that there was one so new.
func (s *shard) forget(e *entry) {
	if e.record.Stamp != 0 {
		s.evicted.raise(e.address.ID(), e.record.Stamp)
	}
	if e.write != nil {
		e.write.draft = nil
	}
	e.record, e.checked = cell.Record{}, 0
	e.version++
}

// hiddenUpTo is the one check in front of every delete that this process knows
// of, whatever it covers: no answer for e with a stamp up to the result may be
// served, kept or written.
func (s *shard) hiddenUpTo(e *entry) cell.Stamp {
	stamp := max(e.deleted, s.floor)
	for _, g := range &e.groups {
		if g != nil {
			stamp = max(stamp, g.deleted)
		}
	}
	return stamp
}

// visible reports whether e has an answer that no delete hides.
func (s *shard) visible(e *entry) bool { return e.record.Stamp > s.hiddenUpTo(e) }

// mayBeDeletedUpTo bounds the deletes for e, with those that only the store still has.
func (s *shard) mayBeDeletedUpTo(e *entry) cell.Stamp {
	stamp := s.hiddenUpTo(e)
	if s.landed.slots == nil {
		return stamp
	}
	for _, id := range covering(&e.address) {
		if id != (cell.ID{}) {
			stamp = max(stamp, s.landed.of(id))
		}
	}
	return stamp
}
