package middleware

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage"
)

const (
	// A fifth of a caller's time, up to maxReserve, is kept for reading the store.
	maxReserve = 500 * time.Millisecond
	// minFairBudget is the least time that a backend can be blamed for exceeding.
	minFairBudget = 10 * time.Millisecond
)

// budget is how long the backend may take for this caller.
func (m *core) budget(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return m.options.Timeout
	}
	left := time.Until(deadline)
	return max(time.Microsecond, min(m.options.Timeout, left-min(left/5, maxReserve)))
}

// fair reports whether a timeout after budget says something about the backend,
// rather than about a caller that came with too little time.
func (m *core) fair(budget time.Duration) bool {
	return budget >= min(m.options.Timeout, max(minFairBudget, m.latency.usual()))
}

// latency follows how long the backend takes to answer. It rises faster than it
// falls, so it settles near the slow end of what is normal.
type latency struct{ nanos atomic.Int64 }

func (l *latency) usual() time.Duration { return time.Duration(l.nanos.Load()) }

func (l *latency) observe(took time.Duration) {
	usual := l.usual()
	switch {
	case max(took, usual) < minFairBudget/2: // it cannot matter, so spare the cache line
	case usual == 0:
		l.nanos.Store(int64(took))
	case took > usual:
		l.nanos.Store(int64(usual + (took-usual)/4))
	default:
		l.nanos.Store(int64(usual + (took-usual)/16))
	}
}

// backendContext is the context of one backend call. It tracks the fallbacks
// that the backend func itself is served. Once limited, it behaves as
// context.WithTimeout does, but makes no timer until someone can wait for it.
type backendContext struct {
	tracker   Tracker // whose outer is the parent
	storage   *storage.Storage
	began     storage.Time
	timeout   time.Duration
	truncated atomic.Bool

	mu     sync.Mutex
	ended  bool
	timed  context.Context
	cancel context.CancelFunc

	refusals atomic.Pointer[refusal] // of the methods that the backend func called
}

type backendKey struct{}

// limited runs backend under a timeout, unless that is zero.
func limited[K, V any](c *backendContext, timeout time.Duration, key K, backend func(context.Context, K) (V, error)) (V, error) {
	c.timeout = timeout
	defer c.end()
	return backend(c, key)
}

func (c *backendContext) end() {
	c.mu.Lock()
	c.ended = true
	cancel := c.cancel
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

func (c *backendContext) left() time.Duration {
	return c.timeout - c.storage.Now().Sub(c.began)
}

// current returns the context that does the work, making the timer if need be.
func (c *backendContext) current(needTimer bool) context.Context {
	if c.timeout == 0 {
		return c.tracker.outer
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timed == nil {
		if !needTimer && !c.ended {
			return c.tracker.outer
		}
		if c.timed, c.cancel = context.WithTimeout(c.tracker.outer, c.left()); c.ended {
			c.cancel()
		}
	}
	return c.timed
}

func (c *backendContext) Deadline() (time.Time, bool) { return c.current(true).Deadline() }

func (c *backendContext) Done() <-chan struct{} { return c.current(true).Done() }

func (c *backendContext) Err() error { return c.current(c.left() <= 0).Err() }

func (c *backendContext) Value(key any) any {
	switch key.(type) {
	case trackerKey:
		return &c.tracker
	case backendKey:
		return c
	}
	return c.current(false).Value(key)
}
