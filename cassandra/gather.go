package cassandra

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/store"
)

// When a backend fails, all its traffic turns into point reads at once. The
// server does about half the work for a key that shares its query, so under such
// load a read waits a moment for others. Only keys with no row can: a query
// names several partitions or several rows, but not pairs.
const (
	gatherAbove = 24 // point reads of one table in flight
	gatherWait  = time.Millisecond
)

// A gatherer collects one table's concurrent point reads.
type gatherer struct {
	inFlight atomic.Int32

	mu   sync.Mutex
	open map[node]*gathering
}

// A gathering is the reads that will share one query to one node.
type gathering struct {
	keys []store.Key
	full chan struct{}

	done    chan struct{} // closed once the rest is set
	entries []store.Entry
	err     error
}

// getOne reads the one key of keys into entries.
func (s *Store) getOne(ctx context.Context, c *conn, t *table, keys []store.Key, entries []store.Entry) error {
	defer t.gatherer.inFlight.Add(-1)
	if t.gatherer.inFlight.Add(1) <= gatherAbove || len(keys[0].Row) > 0 {
		return s.get(ctx, c, t, keys, lookup{at: []int{0}}, entries)
	}
	g, at := s.join(c, t, keys[0].Partition)
	select {
	case <-g.done:
		entries[0] = g.entries[at]
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// join adds a partition to its owner's open gathering, and returns its place there.
func (s *Store) join(c *conn, t *table, partition []byte) (*gathering, int) {
	owner, all := c.router.owner(partition), &t.gatherer
	all.mu.Lock()
	defer all.mu.Unlock()
	g := all.open[owner]
	if g == nil {
		g = &gathering{full: make(chan struct{}), done: make(chan struct{})}
		all.open[owner] = g
		go s.readGathered(c, t, owner, g)
	}
	g.keys = append(g.keys, store.Key{Partition: bytes.Clone(partition)})
	if len(g.keys) == keysPerQuery {
		delete(all.open, owner)
		close(g.full)
	}
	return g, len(g.keys) - 1
}

// readGathered runs under no caller's context, so that none can cancel it for the others.
func (s *Store) readGathered(c *conn, t *table, owner node, g *gathering) {
	defer close(g.done)
	select {
	case <-g.full:
	case <-time.After(gatherWait):
		t.gatherer.mu.Lock()
		if t.gatherer.open[owner] == g {
			delete(t.gatherer.open, owner)
		}
		t.gatherer.mu.Unlock()
	}
	l := lookup{at: make([]int, len(g.keys)), byPartition: len(g.keys) > 1}
	for i := range l.at {
		l.at[i] = i
	}
	g.entries = make([]store.Entry, len(g.keys))
	g.err = s.get(s.life, c, t, g.keys, l, g.entries)
}
