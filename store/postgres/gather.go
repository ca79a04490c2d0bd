package postgres

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	keysPerFetch = 256
	// With more queries at once each has fewer keys, and the server does more work for a key.
	maxFetches = 4
	// abandonAfter is how long a shared query may go on for callers that have left.
	// Ending it costs its connection, and a server under load can least afford new ones.
	abandonAfter = time.Second
)

// A gatherer lets concurrent reads share queries. When a backend fails, all of its
// traffic turns into reads at once, and most of the cost of one is its round trip.
// A read waits only while all queries are taken, and never joins one that has begun.
type gatherer struct {
	life  context.Context
	fetch func(context.Context, []lookup) error
	limit int

	mu      sync.Mutex
	running int
	waiting []*read
}

type read struct {
	ctx     context.Context
	lookups []lookup
	done    chan error
}

// do fills the entries of at most keysPerFetch lookups. After an error they may
// still be written to, and must not be read.
func (g *gatherer) do(ctx context.Context, lookups []lookup) error {
	g.mu.Lock()
	if g.running == 0 {
		// A lone read saves the switch to another goroutine.
		g.running++
		g.mu.Unlock()
		err := g.fetch(ctx, lookups)
		if reads := g.next(); reads != nil {
			go g.serve(reads)
		}
		return err
	}
	r := &read{ctx, lookups, make(chan error, 1)}
	if g.running < g.limit {
		g.running++
		go g.serve([]*read{r})
	} else {
		g.waiting = append(g.waiting, r)
	}
	g.mu.Unlock()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next returns the reads for a query that has ended to take on, without those
// whose callers have left. With none, it gives up the query's place.
func (g *gatherer) next() (reads []*read) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for keys := 0; len(g.waiting) > 0 && keys < keysPerFetch; {
		r := g.waiting[0]
		g.waiting[0], g.waiting = nil, g.waiting[1:]
		if r.wanted() {
			reads, keys = append(reads, r), keys+len(r.lookups)
		}
	}
	if reads == nil {
		g.running--
	}
	return reads
}

func (r *read) wanted() bool { return r.ctx.Err() == nil }

func (g *gatherer) serve(reads []*read) {
	for ; reads != nil; reads = g.next() {
		err := g.fetchFor(reads)
		for _, r := range reads {
			r.done <- err
		}
	}
}

// fetchFor runs under no caller's context, so that none can end it for the others.
func (g *gatherer) fetchFor(reads []*read) error {
	ctx, cancel := context.WithCancel(g.life)
	defer cancel()
	var check func()
	check = func() {
		if ctx.Err() == nil && slices.ContainsFunc(reads, (*read).wanted) {
			time.AfterFunc(abandonAfter, check)
		} else {
			cancel()
		}
	}
	defer time.AfterFunc(abandonAfter, check).Stop()

	lookups := make([]lookup, 0, len(reads))
	for _, r := range reads {
		lookups = append(lookups, r.lookups...)
	}
	return g.fetch(ctx, lookups)
}
