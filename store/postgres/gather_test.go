package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// slowServer answers each key with itself, after a delay.
type slowServer struct {
	delay         time.Duration
	queries, keys atomic.Int64
}

func (s *slowServer) fetch(ctx context.Context, lookups []lookup) error {
	s.queries.Add(1)
	s.keys.Add(int64(len(lookups)))
	for _, l := range lookups {
		l.entry.Cell = l.key
	}
	return storeutil.Sleep(ctx, s.delay)
}

// crowd makes 200 reads at once, and returns how many were answered.
func crowd(t *testing.T, g *gatherer, timeout func(i int) time.Duration) int64 {
	var answered atomic.Int64
	var callers sync.WaitGroup
	for i := range 200 {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), timeout(i))
			defer cancel()
			began, entry := time.Now(), new(store.Entry)
			err := g.do(ctx, []lookup{{[]byte{byte(i)}, entry}})
			if err == nil && entry.Cell[0] == byte(i) {
				answered.Add(1)
			} else if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != timeout(i) {
				t.Errorf("read %d ended after %v with %v", i, time.Since(began), err)
			}
		})
		synctest.Wait()
	}
	callers.Wait()
	return answered.Load()
}

func TestReadsShareQueriesWithoutThoseThatHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowServer{delay: 3 * abandonAfter}
		g := &gatherer{life: t.Context(), fetch: server.fetch, limit: 2}
		answered := crowd(t, g, func(i int) time.Duration {
			if i >= 100 {
				return time.Millisecond
			}
			return time.Hour
		})
		if answered != 100 || server.queries.Load() != 3 || server.keys.Load() != 100 {
			t.Errorf("%d answered, by %d queries for %d keys; want 100, 3 and 100", answered, server.queries.Load(), server.keys.Load())
		}
	})
}

func TestAHungQueryEndsOnceItsCallersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gatherer{life: t.Context(), fetch: (&slowServer{delay: time.Hour}).fetch, limit: 2}
		crowd(t, g, func(i int) time.Duration { return time.Duration(1+i) * 10 * time.Millisecond })
		time.Sleep(2 * abandonAfter)
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.running != 0 || len(g.waiting) != 0 {
			t.Errorf("%d queries and %d reads are left", g.running, len(g.waiting))
		}
	})
}
