package local

import (
	"slices"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// A write is an entry's place in the queue. However often the entry changes, it has one.
type write struct {
	entry *entry
	stamp cell.Stamp // of the answer to store; it is obsolete if the entry's record has another
	parts *parts     // in a table of pages, in place of that answer
	draft []byte     // if set, it stands for the value of the entry's record
	link  any
	size  int64

	due     cell.Time // when it is written even if not urgent
	ticket  uint64
	renewed uint64 // the ticket of the first change since the writer took it

	urgent bool // it differs from what the store has
	bulk   bool // a warm-up queued it
	taken  bool // the writer has it
	failed bool // the last attempt did

	list *list[write] // nil while it is held, or taken and has no parts
	node node[write]
}

// parts are the answers that wait to be merged into one resource's pages.
type parts struct {
	records  []cell.Record // readers share it, so it is only appended to or replaced
	tickets  []uint64
	taken    int        // how many of the first the writer has
	outdates cell.Stamp // of the newest that makes its range a miss
}

// keep replaces the parts with those that pass, and returns the bytes of the others.
func (p *parts) keep(passes func(i int) bool) (freed int64) {
	var kept parts
	for i := range p.records {
		if passes(i) {
			kept.records, kept.tickets = append(kept.records, p.records[i]), append(kept.tickets, p.tickets[i])
		} else {
			freed += partSize(&p.records[i])
		}
	}
	if freed > 0 {
		p.records, p.tickets = kept.records, kept.tickets
	}
	return freed
}

// setDraft copies the value of the entry's record into w, or ends the draft if value is nil.
func (w *write) setDraft(value []byte) {
	if value == nil || cap(w.draft) > len(value)+len(value)/2+16 {
		w.draft = nil
	}
	w.draft = append(w.draft[:0], value...)
}

// settle moves a draft into e's record, where others can share it.
func (e *entry) settle() {
	if w := e.write; w != nil && w.draft != nil {
		e.record.Value, w.draft = string(w.draft), nil
	}
}

// makeQueueRoom adds n bytes to room, at the cost of a table that holds more than
// t then would. The caller holds no mutex.
func (t *Table) makeQueueRoom(room *credit, n int64) {
	for !room.reserve(n) {
		largest := t.state.largest(func(t *Table) *share { return &t.queue })
		if largest.queue.held.Load() <= t.queue.held.Load()+n || !largest.dropNewest() {
			return
		}
	}
}

// dropNewest gives up some queued answers, and reports whether there were any to give.
func (t *Table) dropNewest() bool {
	for range t.shards {
		s := &t.shards[t.nextDrop.Add(1)%cell.Shards]
		s.mu.Lock()
		n := s.dropNewest()
		s.mu.Unlock()
		if n > 0 {
			t.lost(ErrQueueFull, n)
			return true
		}
	}
	return false
}

// dropNewest returns how many answers it gave up.
func (s *shard) dropNewest() int {
	for _, l := range []*list[write]{&s.deferred, &s.urgent} {
		if l.back == nil || l.back.element.bulk {
			continue
		}
		w := l.back.element
		if w.parts != nil {
			return s.dropParts(w)
		}
		s.removeWrite(w, ErrQueueFull)
		s.release(w.entry)
		return 1
	}
	for n := s.merging.front; n != nil; n = n.next {
		if w := n.element; !w.bulk && len(w.parts.records) > w.parts.taken {
			return s.dropParts(w)
		}
	}
	return 0
}

// dropParts gives up the newer half of the parts that the writer does not have,
// and returns how many they were. If one may outdate its range, the resource is deleted.
func (s *shard) dropParts(w *write) int {
	e, p := w.entry, w.parts
	keep := p.taken + (len(p.records)-p.taken)/2
	dropped := p.records[keep:]
	if slices.ContainsFunc(dropped, func(r cell.Record) bool { return r.Stamp <= p.outdates }) {
		resource := e.address.Resource()
		s.inheritTicket(s.queueDelete(&resource, cell.ScopeResource, p.outdates), w.ticket)
		s.hide(resource.ID(), p.outdates)
	}
	if keep == 0 {
		s.removeWrite(w, ErrQueueFull)
		s.release(e)
		return len(dropped)
	}
	s.tellWaiters(p.tickets[keep], p.tickets[keep], ErrQueueFull)
	s.shrink(w, p.keep(func(i int) bool { return i < keep }))
	return len(dropped)
}

// resize gives e a write of size bytes, if room can pay for it. The caller then files it.
func (s *shard) resize(e *entry, size int64, c *cell.Change, room *credit) bool {
	w, growth := e.write, size
	if w != nil {
		growth -= w.size
	}
	if c.Bulk {
		s.table.queue.add(growth)
	} else if !room.spend(growth) {
		return false
	}
	if w == nil {
		s.tickets++
		s.queued++
		w = &write{entry: e, ticket: s.tickets, bulk: c.Bulk, due: c.Now.Add(deferFor)}
		w.node.element, e.write = w, w
	} else {
		s.counts.Merged++
	}
	if w.bulk {
		s.table.state.bulk.Add(growth)
	}
	w.size = size
	return true
}

func (s *shard) shrink(w *write, by int64) {
	s.table.queue.add(-by)
	if w.bulk {
		s.table.state.bulk.Add(-by)
	}
	w.size -= by
}

// file puts a write that has changed where it now belongs.
func (s *shard) file(w *write) {
	if w.taken {
		if w.renewed == 0 {
			s.tickets++
			w.renewed = s.tickets
		}
		return
	}
	to := &s.deferred
	if w.urgent {
		to = &s.urgent
	}
	if w.list == to {
		return
	}
	w.moveTo(to)
	st := s.table.state
	switch pressed := st.Pressed(); {
	case s.table.paged:
		st.Merges.Send()
	case pressed:
		st.Writes.Send()
		st.Hurry.Send()
	case w.urgent || to.first() == w:
		st.Writes.Send()
	}
}

// moveTo takes w out of its list, and puts it at the end of to unless that is nil.
func (w *write) moveTo(to *list[write]) {
	if w.list != nil {
		w.list.remove(&w.node)
	}
	if to != nil {
		to.pushBack(&w.node)
	}
	w.list = to
}

// removeWrite takes w out of the queue. A cause means that it is lost. The caller
// then releases its entry.
func (s *shard) removeWrite(w *write, cause error) {
	w.moveTo(nil)
	w.entry.settle()
	w.entry.write = nil
	s.shrink(w, w.size)
	s.queued--
	s.tellWaiters(w.ticket, 0, cause)
}

// discardUpTo drops e's answers with stamps up to stamp, and reports whether one
// was queued. What the writer has is looked at again if it comes back. The caller
// then releases e.
func (s *shard) discardUpTo(e *entry, stamp cell.Stamp, cause error) (wasQueued bool) {
	if e.record.Stamp != 0 && e.record.Stamp <= stamp {
		s.uncache(e)
		s.forget(e)
	}
	w := e.write
	if w == nil || w.taken || stamp == 0 {
		return false
	}
	wasQueued = w.stamp <= stamp
	if p := w.parts; p != nil {
		freed := p.keep(func(i int) bool { return p.records[i].Stamp > stamp })
		s.shrink(w, freed)
		wasQueued = freed > 0
	}
	if !wasQueued {
		return false
	}
	// A Flush that waited for the answer to replace an older one in the store must
	// now wait for the delete to remove that.
	for _, id := range covering(&e.address) {
		if d := s.tombstones[id]; d != nil {
			s.inheritTicket(d, w.ticket)
		}
	}
	if w.parts == nil || len(w.parts.records) == 0 {
		s.removeWrite(w, cause)
	}
	return true
}
