package policy

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxHold  = 2 * time.Minute
	maxHolds = 1 << 16
)

// Holds remembers whom a backend has asked to retry later. It is safe for
// concurrent use.
type Holds struct {
	last atomic.Int64 // when the last hold ends

	mu      sync.RWMutex
	until   map[uint64]time.Duration // by client
	sweepAt time.Duration
}

// Add holds client's calls for retryAfter, within a cap.
func (h *Holds) Add(client uint64, retryAfter, now time.Duration) {
	until := now + min(retryAfter, maxHold)
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.Any(now) {
		h.until = map[uint64]time.Duration{}
	}
	if now >= h.sweepAt {
		maps.DeleteFunc(h.until, func(_ uint64, until time.Duration) bool { return until <= now })
		h.sweepAt = now + maxHold/8
	}
	if len(h.until) < maxHolds {
		h.until[client] = max(until, h.until[client])
		h.last.Store(max(h.last.Load(), int64(until)))
	}
}

// Any reports, without a lock, whether anyone is held.
func (h *Holds) Any(now time.Duration) bool { return int64(now) < h.last.Load() }

// Has reports whether client is held.
func (h *Holds) Has(client uint64, now time.Duration) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return now < h.until[client]
}
