package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

func TestCloseRacingWithCallsKeepsEveryAcceptedWrite(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		var versions [4]atomic.Int64 // the last that each writer saved
		for round := range 6 {
			s := start(t, teststore.Open(t, location), middleware.Options{MemoryBytes: int64(round%2) << 20})
			h := s.histories()
			ctx, stop := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			repeat := func(call func()) {
				call()
				callers.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(200 * time.Microsecond) {
						call()
					}
				})
			}
			for i := range versions {
				repeat(func() {
					s.save(fmt.Sprint(i), int(versions[i].Load())+1, 100)
					versions[i].Add(1)
				})
			}
			// These have no deadline, so only Close can release them.
			repeat(func() { s.stored("0") })
			repeat(func() { h.ask("ann", "a", 1); h.ask("ann", "a", 0) })
			repeat(func() { _ = s.cache.Flush(t.Context()) })
			repeat(func() { _ = s.records.Forget(t.Context(), "other") })
			repeat(func() { _ = s.cache.EraseUser(t.Context(), "bob") })
			repeat(func() { _ = s.cache.Init(t.Context()) })
			repeat(func() { s.cache.Stats() })
			time.Sleep(time.Duration(round) * 6 * time.Millisecond)

			var accepted [len(versions)]int
			for i := range versions {
				accepted[i] = int(versions[i].Load())
			}
			second := make(chan error)
			go func() { second <- s.cache.Close() }()
			err := errors.Join(s.cache.Close(), <-second)
			s.save("after", 1, 10)
			stop()
			callers.Wait()
			testrig.Check(t, err)
			if s.stats().Skipped["closed"] == 0 {
				t.Error("an answer after Close was not counted")
			}

			s = start(t, teststore.Open(t, location), middleware.Options{})
			for i, want := range accepted {
				if got := s.stored(fmt.Sprint(i)); got < want {
					t.Fatalf("round %d: key %d has version %d, but %d came before Close", round, i, got, want)
				}
			}
			testrig.Check(t, s.cache.Close())
		}
		wantNoGoroutines(t)
	})
}
