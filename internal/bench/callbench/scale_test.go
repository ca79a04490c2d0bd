//go:build unix

package callbench

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func heap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func text(size int) func(context.Context, int) (string, error) {
	answer := strings.Repeat("x", size)
	return func(context.Context, int) (string, error) { return answer, nil }
}

// The store is blocked, so that the queue fills as well as the LRU tier.
func TestHeapStaysWithinTheConfiguredBytes(t *testing.T) {
	const configured, constant = 64 << 20, 4 << 20
	for _, size := range []int{8, 1100} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			mem, before := memstore.New(), heap()
			mem.Hang()
			cache := testrig.Must(middleware.New(mem, &middleware.Options{MemoryBytes: configured / 2, QueueBytes: configured / 2, CloseTimeout: 1, Logger: quiet}))
			defer cache.Close() //nolint:errcheck // it loses what is queued
			get := testrig.Must(middleware.NewMethod[int, string](cache, "m", middleware.Shared(), nil)).Wrap(text(size))
			for i := range 1_000_000 {
				testrig.Must(get(t.Context(), i))
			}
			used, s := heap()-before, cache.Stats()
			t.Logf("heap is %.2fx the configured bytes", float64(used)/configured)
			const full = configured/2 + configured/2*7/8 // one method never gets the whole queue
			if s.MemoryBytes+s.QueueBytes < full*99/100 || used > configured*13/10+constant {
				t.Errorf("heap %d, with %d in the LRU tier and %d queued", used, s.MemoryBytes, s.QueueBytes)
			}
		})
	}
}

// BenchmarkScale starts a cache, saves every key and flushes, and then does the
// same with ten times the keys, the bytes and the methods. Each is per unit of work.
func BenchmarkScale(b *testing.B) {
	type work struct{ methods, keys, size int }
	for _, tc := range []struct {
		name         string
		base, larger work
	}{
		{"keys", work{1, 10_000, 100}, work{1, 100_000, 100}},
		{"size", work{1, 200, 10_000}, work{1, 200, 100_000}},
		{"methods", work{20, 100, 100}, work{200, 100, 100}},
	} {
		for i, w := range []work{tc.larger, tc.base} {
			b.Run(tc.name+"/"+[]string{"lastgood", "tenth"}[i], func(b *testing.B) {
				for b.Loop() {
					cache := newCache(b, &middleware.Options{MemoryBytes: memoryBytes})
					for m := range w.methods {
						get := testrig.Must(middleware.NewMethod[int, string](cache, fmt.Sprint("m", m), middleware.Shared(), nil)).Wrap(text(w.size))
						for k := range w.keys {
							testrig.Must(get(b.Context(), k))
						}
					}
					testrig.Must(0, cache.Close())
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(10-9*i), "ns/op")
			})
		}
	}
}
