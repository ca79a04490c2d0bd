package local

// makeMemoryRoom evicts until it can add n bytes to room. The caller holds no mutex.
func (t *Table) makeMemoryRoom(room *credit, n int64) {
	for n <= t.memory.limit && !room.reserve(n) {
		if !t.state.largest(func(t *Table) *share { return &t.memory }).evictOldest() {
			return
		}
	}
}

// evictOldest reports whether the table had anything in the LRU tier.
func (t *Table) evictOldest() bool {
	var s *shard
	var oldest int64
	for i := range t.oldest {
		if used := t.oldest[i].Load(); used != 0 && (s == nil || used < oldest) {
			s, oldest = &t.shards[i], used
		}
	}
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.lru.first(); e != nil {
		s.uncache(e)
		s.release(e)
	}
	return true
}

// cache puts e's record in the LRU tier if room can pay for it, and otherwise takes e out.
func (s *shard) cache(e *entry, valueBytes int64, room *credit) {
	size := cachedOverhead + valueBytes
	if !room.spend(size - e.cached) {
		s.uncache(e)
		return
	}
	if e.cached == 0 {
		e.used = 2 * s.table.state.inserts.Add(1)
		s.lru.pushBack(&e.lru)
		s.publishOldest()
	} else {
		s.touch(e)
	}
	e.cached = size
}

// touch notes a use of e, which is cached. Only an insert evicts, so uses between
// two inserts count as one, and a hot entry writes nothing that others read.
func (s *shard) touch(e *entry) {
	now := 2*s.table.state.inserts.Load() + 1
	if e.used == now {
		return
	}
	e.used = now
	s.lru.remove(&e.lru)
	s.lru.pushBack(&e.lru)
	s.publishOldest()
}

func (s *shard) uncache(e *entry) {
	if e.cached == 0 {
		return
	}
	s.table.memory.add(-e.cached)
	e.cached = 0
	s.lru.remove(&e.lru)
	s.publishOldest()
}

func (s *shard) publishOldest() {
	var used int64
	if e := s.lru.first(); e != nil {
		used = e.used
	}
	if oldest := &s.table.oldest[s.index]; oldest.Load() != used {
		oldest.Store(used)
	}
}
