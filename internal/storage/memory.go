package storage

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// cachedOverhead is the heap that an LRU entry takes beside its value: the
	// cached struct, the list node and the map slot.
	cachedOverhead = 224
	maxDrops       = 1 << 14
)

// memory is the LRU tier, and what this process must remember so that no tier
// serves an answer that it knows to be outdated.
type memory struct {
	lru          *simplelru.LRU[ID, *cached] // nil when the tier is off
	bytes, limit int64

	// drops holds the deletes that cover many entries, by resource or by user.
	drops *simplelru.LRU[ID, drop]
	// distrust is when the newest drop that we no longer hold was made. Entries
	// that were last checked before then must be checked again.
	distrust int64

	// forgotten is the highest stamp, by stripe, of the writes that memory no
	// longer holds. A call that began before it may have been overtaken.
	forgotten [stripes]int64
	// lost holds the deletes that the queue had no room for. Once there are too
	// many, hidden keeps only their highest stamp, by stripe.
	lost   *simplelru.LRU[ID, lostDelete]
	hidden [stripes]int64
}

type cached struct {
	Record
	checked int64 // when it was last known to be the newest answer
	stripe  int
}

type drop struct{ stamp, landed int64 }

type lostDelete struct {
	stamp  int64
	stripe int
}

func (m *memory) init(limit int64) {
	// NewLRU fails only for a size below one.
	m.drops, _ = simplelru.NewLRU(maxDrops, func(_ ID, d drop) { m.distrust = max(m.distrust, d.landed) })
	m.lost, _ = simplelru.NewLRU(maxDrops, func(_ ID, d lostDelete) { m.hidden[d.stripe] = max(m.hidden[d.stripe], d.stamp) })
	if m.limit = limit; limit > 0 {
		m.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ ID, c *cached) {
			m.bytes -= cachedOverhead + int64(len(c.Value))
			m.forget(c.stripe, int64(c.Stamp))
		})
	}
}

func (m *memory) forget(stripe int, stamp int64) {
	m.forgotten[stripe] = max(m.forgotten[stripe], stamp)
}

func (m *memory) get(id ID) *cached {
	if m.lru == nil {
		return nil
	}
	c, _ := m.lru.Get(id)
	return c
}

func (m *memory) holds(id ID) bool { return m.lru != nil && m.lru.Contains(id) }

func (m *memory) remove(id ID) {
	if m.lru != nil {
		m.lru.Remove(id)
	}
}

// set makes r the entry for a. The caller has looked up c, the present entry.
func (m *memory) set(a *Address, c *cached, r Record, checked int64) {
	size := cachedOverhead + int64(len(r.Value))
	switch {
	case size > m.limit:
		m.remove(a.id)
		return
	case c == nil:
		m.lru.Add(a.id, &cached{r, checked, a.resource.stripe()})
		m.bytes += size
	default:
		m.bytes += int64(len(r.Value) - len(c.Value))
		c.Record, c.checked = r, checked
	}
	for m.bytes > m.limit {
		m.lru.RemoveOldest()
	}
}

// addDrop hides the entries of a resource or a user up to stamp.
func (m *memory) addDrop(id ID, stamp, now int64) {
	old, _ := m.drops.Peek(id)
	m.drops.Add(id, drop{max(stamp, old.stamp), now})
}

// local is what this process knows of one address.
type local struct {
	Record         // the newest answer, unless a delete hides it
	checked int64  // when that was last known to be the newest anywhere
	deleted int64  // the newest delete
	write   *write // its place in the queue
	cached  *cached
}

// lookup needs the mutex.
func (v *Storage) lookup(a *Address, l *local) {
	m := &v.memory
	*l = local{}
	l.write, l.cached, l.deleted = v.queue.writes[a.id], m.get(a.id), v.hiddenUpTo(a)
	if w := l.write; w != nil {
		l.Record, l.checked, l.deleted = w.Record, w.checked, max(l.deleted, w.deleted)
	}
	if c := l.cached; c != nil && int64(c.Stamp) >= l.Stamp {
		l.Record, l.checked = c.Record, c.checked
	}
	if l.Stamp <= l.deleted {
		l.Record = Record{}
	}
	if l.checked <= m.distrust {
		l.checked = 0
	}
}

// hiddenUpTo is dropped, counting also the deletes that were lost.
func (v *Storage) hiddenUpTo(a *Address) int64 {
	m := &v.memory
	if m.lost.Len() == 0 {
		return v.dropped(a)
	}
	own, _ := m.lost.Peek(a.id)
	whole, _ := m.lost.Peek(a.resource)
	return max(v.dropped(a), own.stamp, whole.stamp, m.hidden[a.resource.stripe()])
}

// dropped returns the newest delete that covers a along with other addresses.
func (v *Storage) dropped(a *Address) int64 {
	m := &v.memory
	if m.drops.Len() == 0 {
		return 0
	}
	byResource, _ := m.drops.Peek(a.resource)
	byUser, _ := m.drops.Peek(a.user)
	stamp := max(byResource.stamp, byUser.stamp)
	// A drop can leave the list above while it still waits for the store.
	if w := v.queue.writes[a.resource]; w != nil {
		stamp = max(stamp, w.deleted)
	}
	return stamp
}
