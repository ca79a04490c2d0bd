package cell

import (
	"sync/atomic"
	"time"
)

// Stripes is how many values [Address.Stripe] has.
const Stripes = 4096

// A Clock follows the wall clock but does not step back with it, which would let
// an older answer beat a newer one and make ages too small.
type Clock struct {
	start  time.Time
	offset atomic.Int64 // our time at start
	synced Time         // when follow last ran

	// Stamps rise strictly within a stripe. With one counter for all keys, a
	// million calls a second would push them ahead of other instances' clocks.
	last [Stripes]atomic.Int64
}

// NewClock returns a clock that is set to the wall clock.
func NewClock() *Clock {
	c := &Clock{start: time.Now()}
	c.synced = TimeOf(c.start)
	c.offset.Store(int64(c.synced))
	return c
}

// Now reads only the monotonic clock, at half the cost of time.Now.
func (c *Clock) Now() Time { return c.At(time.Since(c.start)) }

// Start returns when the clock was made.
func (c *Clock) Start() time.Time { return c.start }

// At is Now for a caller that has just read the time since [Clock.Start].
func (c *Clock) At(sinceStart time.Duration) Time { return Time(c.offset.Load()).Add(sinceStart) }

// Sync moves the clock towards the wall clock. One goroutine calls it every few seconds.
func (c *Clock) Sync() {
	now := time.Now()
	c.follow(TimeOf(now), now.Sub(c.start))
}

// follow jumps forward to the wall clock, or runs 1% slow until it is caught.
// It takes the two halves of one reading of the time.
func (c *Clock) follow(wall Time, sinceStart time.Duration) {
	now := Time(c.offset.Load()).Add(sinceStart)
	c.offset.Add(int64(max(wall-now, min(0, c.synced-now)/100)))
	c.synced = now
}

// advance returns a stamp that is at least atLeast, and above all that stripe has had.
func (c *Clock) advance(stripe int, atLeast Stamp) Stamp {
	for {
		last := c.last[stripe].Load()
		next := max(int64(atLeast), last+1)
		if c.last[stripe].CompareAndSwap(last, next) {
			return Stamp(next)
		}
	}
}

// Stamp returns the stamp of a call for a that begins now.
func (c *Clock) Stamp(a *Address, now Time) Stamp { return c.advance(a.Stripe(), Stamp(now)) }

// StampAll returns the one stamp of a call for many addresses.
func (c *Clock) StampAll(addresses []Address, now Time) Stamp {
	stamp := Stamp(now)
	for i := range addresses {
		stamp = max(stamp, Stamp(c.last[addresses[i].Stripe()].Load())+1)
	}
	// A stripe that many addresses share advances once, not once for each.
	for i := range addresses {
		if stripe := addresses[i].Stripe(); Stamp(c.last[stripe].Load()) < stamp {
			c.advance(stripe, stamp)
		}
	}
	return stamp
}

// Barrier returns a stamp above every earlier one and below every later one.
func (c *Clock) Barrier() Stamp {
	stamp := Stamp(c.Now())
	for i := range c.last {
		stamp = max(stamp, Stamp(c.last[i].Load())+1)
	}
	for i := range c.last {
		c.advance(i, stamp)
	}
	return stamp
}
