package middleware

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/lastgood/lastgood/internal/policy"
)

// backendContext is the context of one backend call. It has no timer: the engine
// cuts it. It also tracks the fallbacks that the backend func itself is served.
type backendContext struct {
	tracker     Tracker                    // whose outer is the parent
	innerErrors atomic.Pointer[innerError] // of the methods that the backend func called
	cache       *Cache
	deadline    time.Duration // from the cache's epoch; zero if the parent's is all
	exact       bool          // the user set the deadline

	truncated atomic.Bool

	mu      sync.Mutex // guards the rest
	ending  policy.Ending
	kept    bool // a stream is using it, so it outlives the backend func
	managed bool // and an adapter will close that
	err     error
	inner   context.Context // made for the first call of Done
	cancel  context.CancelFunc
}

type backendKey struct{}

// cut ends a call that is still running.
func (c *backendContext) cut(why policy.Ending) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutLocked(why)
}

func (c *backendContext) cutLocked(why policy.Ending) {
	if c.err == nil && !c.kept {
		c.ending = why
		c.endLocked(context.DeadlineExceeded)
	}
}

// finish ends the context of a call that has returned, unless a stream keeps it,
// and reports whether the call had been cut.
func (c *backendContext) finish() policy.Ending {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.kept {
		c.endLocked(context.Canceled)
	}
	return c.ending
}

// close ends the context, kept or not.
func (c *backendContext) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLocked(context.Canceled)
}

func (c *backendContext) endLocked(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	if first := c.tracker.outer.Err(); first != nil {
		c.err = first
	}
	if c.cancel != nil {
		c.cancel()
	}
}

// running reports whether the call can still be cut.
func (c *backendContext) running() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil && !c.kept
}

// keep lifts the timeouts, and reports false if the call has been cut already.
func (c *backendContext) keep(managed bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending != policy.NotEnded {
		return false
	}
	c.kept, c.managed = true, c.managed || managed
	return true
}

// follow makes a kept context end with ctx, for a stream that a background call
// has handed to its caller.
func (c *backendContext) follow(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.kept || c.err != nil {
		return
	}
	// ctx may live for long, and must not keep c from being swept; see [streams].
	inner := c.innerLocked()
	self, cancel := weak.Make(c), c.cancel
	stop := context.AfterFunc(ctx, func() {
		defer cancel()
		if c := self.Value(); c != nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.endLocked(ctx.Err())
		}
	})
	context.AfterFunc(inner, func() { stop() })
}

// discard ends the context of an answer that nobody will get.
func (c *backendContext) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.managed {
		c.endLocked(context.Canceled)
	}
}

func (c *backendContext) innerLocked() context.Context {
	if c.inner == nil {
		c.inner, c.cancel = context.WithCancel(c.tracker.outer)
		if c.err != nil {
			c.cancel()
		}
	}
	return c.inner
}

func (c *backendContext) innerContext() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.innerLocked()
}

func (c *backendContext) Deadline() (time.Time, bool) {
	c.mu.Lock()
	own := c.deadline > 0 && !c.kept
	c.mu.Unlock()
	if own {
		return c.cache.epoch.Add(c.deadline), true
	}
	return c.tracker.outer.Deadline()
}

func (c *backendContext) Done() <-chan struct{} { return c.innerContext().Done() }

func (c *backendContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.exact && time.Since(c.cache.epoch) >= c.deadline {
		c.cutLocked(policy.Timeout)
	}
	if err := c.tracker.outer.Err(); err != nil {
		c.endLocked(err)
	}
	return c.err
}

// AfterFunc is how package context ties a derived context to this one. Value hides
// the inner context from it, so that a cut reaches it as DeadlineExceeded.
func (c *backendContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.innerContext(), f)
}

func (c *backendContext) Value(key any) any {
	switch key.(type) {
	case trackerKey:
		return &c.tracker
	case backendKey:
		return c
	}
	return c.tracker.outer.Value(key)
}

// streams holds the contexts of answers that have a stream in a field. Nobody tells
// us when such a stream is done, and a context stays on its parent's books until it
// is cancelled, so each is cancelled once nothing refers to it.
type streams struct {
	mu      sync.Mutex
	open    []openStream
	sweepAt int
}

type openStream struct {
	context weak.Pointer[backendContext]
	cancel  context.CancelFunc
}

// keep reports false if the call has been cut already.
func (s *streams) keep(c *backendContext) bool {
	if !c.keep(false) {
		return false
	}
	c.mu.Lock()
	c.innerLocked()
	added := openStream{weak.Make(c), c.cancel}
	c.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, added)
	if len(s.open) > s.sweepAt {
		s.open = slices.DeleteFunc(s.open, func(o openStream) bool {
			unused := o.context.Value() == nil
			if unused {
				o.cancel()
			}
			return unused
		})
		s.sweepAt = 2*len(s.open) + 64
	}
	return true
}
