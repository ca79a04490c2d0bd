package local

import "sync/atomic"

// A budget is a limit that all tables share.
type budget struct {
	limit int64
	spare int64 // the end of it is only for the tables that hold less than this
	used  atomic.Int64
}

// A share is one table's part of a budget.
type share struct {
	*budget
	held atomic.Int64
}

// take adds n if it fits.
func (s *share) take(n int64) bool {
	limit := s.limit
	if s.held.Load() > s.spare {
		limit -= s.spare
	}
	for {
		used := s.used.Load()
		if used+n > limit {
			return false
		}
		if s.used.CompareAndSwap(used, used+n) {
			s.held.Add(n)
			return true
		}
	}
}

// add changes the share by n, whether or not that fits.
func (s *share) add(n int64) {
	if n != 0 {
		s.used.Add(n)
		s.held.Add(n)
	}
}

// A credit is room that was made before a shard's mutex was taken, since making
// room needs the mutexes of other shards.
type credit struct {
	share *share
	left  int64
}

// reserve makes the credit at least n, and reports whether that fits.
func (c *credit) reserve(n int64) bool {
	if n > c.left && !c.share.take(n-c.left) {
		return false
	}
	c.left = max(c.left, n)
	return true
}

// spend pays for growth, which may be negative, and reports whether it could.
func (c *credit) spend(growth int64) bool {
	if !c.reserve(growth) {
		return false
	}
	c.left -= growth
	return true
}

func (c *credit) refund() { c.share.add(-c.left) }
