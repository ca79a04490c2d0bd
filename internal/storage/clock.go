package storage

import (
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// clock follows the wall clock but does not step back with it, which would let
// an older answer beat a newer one and make ages too small.
type clock struct {
	start  time.Time
	offset atomic.Int64 // our time at start
	synced int64        // when follow last ran

	// Stamps rise strictly within a stripe. With one counter for all keys, a
	// million calls a second would push them ahead of other instances' clocks.
	last [stripes]atomic.Int64
}

func (c *clock) init() {
	c.start = time.Now()
	c.synced = c.start.UnixMicro()
	c.offset.Store(c.synced)
}

// now reads only the monotonic clock, at half the cost of time.Now.
func (c *clock) now() int64 {
	return c.offset.Load() + time.Since(c.start).Microseconds()
}

// follow jumps forward to the wall clock, or runs 1% slow until it is caught.
// It takes the two halves of one reading of the time.
func (c *clock) follow(wall int64, sinceStart time.Duration) {
	now := c.offset.Load() + sinceStart.Microseconds()
	c.offset.Add(max(wall-now, min(0, c.synced-now)/100))
	c.synced = now
}

// advance returns a stamp for stripe that is at least now and above all before.
func (c *clock) advance(stripe int, now int64) int64 {
	for {
		last := c.last[stripe].Load()
		if next := max(now, last+1); c.last[stripe].CompareAndSwap(last, next) {
			return next
		}
	}
}

// barrier returns a stamp above every earlier one and below every later one.
func (c *clock) barrier() int64 {
	stamp := c.now()
	for i := range c.last {
		stamp = max(stamp, c.last[i].Load()+1)
	}
	for i := range c.last {
		c.advance(i, stamp)
	}
	return stamp
}

// Now returns the cache's time.
func (v *Storage) Now() Time { return Time(v.now()) }

func (v *Storage) now() int64 { return v.clock.now() }

// Now returns the cache's time.
func (t *Table) Now() Time { return t.v.Now() }

// Stamp returns the stamp of a call for a that begins now.
func (v *Storage) Stamp(a *Address, now Time) Stamp {
	return Stamp(v.clock.advance(a.resource.stripe(), int64(now)))
}

// StampAll returns the one stamp of a call for many addresses.
func (v *Storage) StampAll(addresses []Address, now Time) Stamp {
	stamp := int64(now)
	for i := range addresses {
		stamp = max(stamp, v.clock.last[addresses[i].resource.stripe()].Load()+1)
	}
	// A stripe that many addresses share advances once, not once for each.
	for i := range addresses {
		if stripe := addresses[i].resource.stripe(); v.clock.last[stripe].Load() < stamp {
			v.clock.advance(stripe, stamp)
		}
	}
	return Stamp(stamp)
}

// The units of the cache's clock.
type (
	Time  = cell.Time
	Stamp = cell.Stamp
)

// TimeOf converts t to the cache's unit.
func TimeOf(t time.Time) Time { return cell.TimeOf(t) }

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
