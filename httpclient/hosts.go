package httpclient

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lastgood/lastgood/breaker"
)

const defaultMaxHosts = 1024

// host is what is known of one backend.
type host struct {
	name     string
	breaker  *breaker.Breaker
	unwatch  func()
	notFound notFoundWatch

	// Both are values of hosts.added. The host has been used since it was queued if used is the greater.
	used   atomic.Uint64
	queued uint64
}

// hosts keeps the most recently used hosts. Finding one takes no lock.
type hosts struct {
	opts   breaker.Options
	shared *breaker.Breaker                     // if set, every host has this one
	watch  func(*breaker.Breaker) (stop func()) // may be nil
	limit  int

	byName sync.Map // of name to *host
	added  atomic.Uint64

	mu    sync.Mutex // guards changes to byName, the queue, and each host's place in it
	queue []*host    // the next to make way is first
}

func newHosts(opts *breaker.Options, limit int) (*hosts, error) {
	if limit < 0 {
		return nil, fmt.Errorf("httpclient: MaxHosts is %d: use a positive number, or 0 for the default", limit)
	}
	if _, err := breaker.New(opts); err != nil {
		return nil, fmt.Errorf("httpclient: %w", err)
	}
	h := &hosts{limit: cmp.Or(limit, defaultMaxHosts)}
	if opts != nil {
		h.opts = *opts
	}
	return h, nil
}

// find returns nil for a host that is not known.
func (h *hosts) find(name string) *host {
	found, _ := h.byName.Load(strings.ToLower(name))
	known, _ := found.(*host)
	return known
}

func (h *hosts) get(name string) *host {
	known := h.find(name)
	if known == nil {
		return h.add(name)
	}
	if now := h.added.Load(); known.used.Load() != now {
		known.used.Store(now)
	}
	return known
}

func (h *hosts) add(name string) *host {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.find(name); known != nil {
		return known
	}
	if len(h.queue) == h.limit {
		h.evictLocked()
	}
	// The name may be part of a long URL.
	added := &host{name: strings.Clone(strings.ToLower(name)), breaker: h.shared, queued: h.added.Add(1)}
	if h.shared == nil {
		added.breaker, _ = breaker.New(&h.opts) // newHosts has checked the options
		if h.watch != nil {
			added.unwatch = h.watch(added.breaker)
		}
	}
	h.queue = append(h.queue, added)
	h.byName.Store(added.name, added)
	return added
}

// evictLocked drops the first host in the queue that has not been used since it joined. Those before it go to the back.
func (h *hosts) evictLocked() {
	for {
		oldest := h.queue[0]
		h.queue[0], h.queue = nil, h.queue[1:]
		if oldest.used.Load() > oldest.queued {
			oldest.queued = h.added.Load()
			h.queue = append(h.queue, oldest)
			continue
		}
		oldest.notFound.believe()
		h.byName.Delete(oldest.name)
		if oldest.unwatch != nil {
			oldest.unwatch()
		}
		return
	}
}

// believeNotFound carries out every host's postponed deletes.
func (h *hosts) believeNotFound() {
	for _, known := range h.byName.Range {
		known.(*host).notFound.believe()
	}
}
