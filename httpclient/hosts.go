package httpclient

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lastgood/lastgood/breaker"
)

const defaultMaxHosts = 1024

// hosts keeps a breaker for each of the most recently used hosts.
type hosts struct {
	opts  breaker.Options
	watch func(*breaker.Breaker) (stop func()) // may be nil

	adding sync.Mutex
	recent *lru.Cache[string, host]
}

type host struct {
	breaker *breaker.Breaker
	unwatch func()
}

func newHosts(opts *breaker.Options, limit int) (*hosts, error) {
	if limit < 0 {
		return nil, fmt.Errorf("httpclient: MaxHosts is %d: use a positive number, or 0 for the default", limit)
	}
	if _, err := breaker.New(opts); err != nil {
		return nil, fmt.Errorf("httpclient: %w", err)
	}
	h := new(hosts)
	if opts != nil {
		h.opts = *opts
	}
	var err error
	h.recent, err = lru.NewWithEvict(cmp.Or(limit, defaultMaxHosts), func(_ string, evicted host) { evicted.unwatch() })
	return h, err
}

func (h *hosts) breaker(name string) *breaker.Breaker {
	name = strings.ToLower(name)
	if known, ok := h.recent.Get(name); ok {
		return known.breaker
	}
	h.adding.Lock()
	defer h.adding.Unlock()
	if known, ok := h.recent.Get(name); ok {
		return known.breaker
	}
	b, _ := breaker.New(&h.opts) // newHosts has checked the options
	added := host{b, func() {}}
	if h.watch != nil {
		added.unwatch = h.watch(b)
	}
	h.recent.Add(strings.Clone(name), added) // name may be part of a long URL
	return b
}
