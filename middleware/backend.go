package middleware

import (
	"errors"
	"hash/maphash"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/policy"
)

// The causes of a fallback for which the backend was not asked, or not waited for.
var (
	// ErrShed is the Result.Cause that goes with [ReasonShed].
	ErrShed = errors.New("lastgood: the backend is behind, so its time is kept for calls with no stored answer")
	// ErrRetryAfter is the Result.Cause while a backend's Retry-After is honoured.
	ErrRetryAfter = errors.New("lastgood: the backend has asked this client to retry later")
)

// A backend is what one method has learnt about the server behind one breaker.
// Methods that share a breaker each have their own, since their latencies differ.
type backend struct {
	breaker    *breaker.Breaker
	shedder    *policy.Shedder
	holds      policy.Holds
	brokenKeys policy.BrokenKeys
}

// addBackend makes b one of the method's breakers, until remove is called.
func (m *core) addBackend(b *breaker.Breaker) (added *backend, remove func()) {
	added = &backend{breaker: b, shedder: policy.NewShedder(m.options.NoShedding, m.logShedding)}
	m.backends.Store(b, added)
	stopLog := m.cache.logTransitions(m, b)
	stopWatch := b.Watch(func(t breaker.Transition) {
		if t.From == breaker.HalfOpen && t.To == breaker.Closed && !t.Manual {
			added.shedder.Recover(m.tick())
		}
		if m.observer != nil {
			m.observer.Transition(m.name, t)
		}
	})
	return added, func() {
		stopWatch()
		stopLog()
		m.backends.CompareAndDelete(b, added)
	}
}

// backendFor returns the backend behind an adapter's breaker, which may be nil.
func (m *core) backendFor(b *breaker.Breaker) *backend {
	if b == nil {
		return m.backend
	}
	if known, ok := m.backends.Load(b); ok {
		return known.(*backend)
	}
	// The adapter has just dropped the breaker, or never watched it.
	return &backend{breaker: b, shedder: m.backend.shedder}
}

// worstState returns the worst state of the method's breakers, and whether any of
// its backends is behind.
func (m *core) worstState() (worst breaker.State, shedding bool) {
	worst = m.options.Breaker.State()
	for _, known := range m.backends.Range {
		b := known.(*backend)
		if state := b.breaker.State(); state == breaker.Open || worst == breaker.Closed {
			worst = state
		}
		shedding = shedding || b.shedder.Behind(m.tick())
	}
	return worst, shedding
}

var clientSeed = maphash.MakeSeed()

// client is whom the backend throttles.
func (c *call[V]) client() uint64 { return maphash.String(clientSeed, c.user) ^ c.credential }
