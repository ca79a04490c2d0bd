package policy

import (
	"sync/atomic"
	"time"
)

const (
	brokenStrikes = 4
	// flakyLife is how long a key that recovered shows that failures are random.
	flakyLife = time.Minute
)

// BrokenKeys finds the keys that keep failing with an unknown error while the
// backend answers others, as for a row that cannot be scanned. That is no outage,
// and hiding it would serve an old answer for as long as it is kept.
type BrokenKeys struct {
	strikes Strikes

	// outage is set when a key begins to fail, and cleared by any answer.
	outage atomic.Bool

	// The most strikes that a key has lately recovered from. Where calls fail at
	// random, some keys fail many times in a row by chance.
	recovered   atomic.Int32
	recoveredAt atomic.Int64
}

// Answered notes an answer for key.
func (b *BrokenKeys) Answered(key uint64, now time.Duration) {
	if n := b.strikes.Of(key); n > 0 && n >= b.flakiness(now) {
		b.recovered.Store(int32(n))
		b.recoveredAt.Store(int64(now))
	}
	b.strikes.Answered(key)
	if b.outage.Load() {
		b.outage.Store(false)
	}
}

// Failed notes an unknown error for key, and reports whether the key is broken.
func (b *BrokenKeys) Failed(key uint64, now time.Duration) bool {
	strikes := b.strikes.Failed(key)
	if strikes == 1 {
		b.outage.Store(true)
	}
	return strikes >= brokenStrikes+4*b.flakiness(now) && !b.outage.Load()
}

func (b *BrokenKeys) flakiness(now time.Duration) int {
	if now-time.Duration(b.recoveredAt.Load()) > flakyLife {
		return 0
	}
	return int(b.recovered.Load())
}
