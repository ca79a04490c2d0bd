//go:build unix

package rpcbench

import (
	"context"
	"testing"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sony/gobreaker/v2"

	"github.com/lastgood/lastgood/internal/bench/measure"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

const hotKeys = 64

// A stack is the parts from which users build their own fallback.
type stack struct {
	breaker *gobreaker.CircuitBreaker[struct{}]
	answers *lru.Cache[string, []byte]
}

func newStack() *stack {
	return &stack{gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{}), testrig.Must(lru.New[string, []byte](1024))}
}

// do calls fetch, which returns its answer marshalled, or else gives restore the last one.
func (s *stack) do(
	ctx context.Context, key string, fetch func(context.Context) ([]byte, error), restore func([]byte) error,
) error {
	_, err := s.breaker.Execute(func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		answer, err := fetch(ctx)
		if err == nil {
			s.answers.Add(key, answer)
		}
		return struct{}{}, err
	})
	if err == nil {
		return nil
	}
	if answer, ok := s.answers.Get(key); ok {
		return restore(answer)
	}
	return err
}

// A client reads the answer for a key, and returns how many items it has.
type client struct {
	read     func(ctx context.Context, key int) (int, error)
	takeDown func()
}

// contest runs each contender on each size of answer, given in items.
func contest(
	b *testing.B, down bool, sizes map[string]int, newClient func(*testing.B, *middleware.Cache, string, int) client,
) {
	for _, size := range []string{"small", "large"} {
		for _, who := range []string{"lastgood", "stack", "bare"} {
			if down && who == "bare" {
				continue
			}
			b.Run(size+"/"+who, func(b *testing.B) {
				store := teststore.Open(b, teststore.SQLite(b))
				cache, _ := testrig.NewCache(b, store, middleware.Options{MemoryBytes: 64 << 20})
				c := newClient(b, cache, who, sizes[size])
				testrig.Check(b, cache.Init(b.Context()))
				run := func(calls int) {
					for i := range calls {
						if items, err := c.read(context.Background(), i%hotKeys); err != nil || items != sizes[size] {
							b.Fatalf("got %d items, and the error %v", items, err)
						}
					}
					testrig.Check(b, cache.Flush(b.Context()))
				}
				run(hotKeys)
				if down {
					c.takeDown()
					run(hotKeys)
				}
				b.ReportAllocs()
				b.ResetTimer()
				stop := measure.CPU(b)
				run(b.N)
				stop()
				b.StopTimer()
				if skipped := cache.Stats().Methods["bench"].Skipped; len(skipped) > 0 {
					b.Errorf("lastgood left work undone: %v", skipped)
				}
			})
		}
	}
}
