package lastgoodtest_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"testing"
	"time"

	"github.com/lastgood/lastgood/lastgoodtest"
	"github.com/lastgood/lastgood/middleware"
)

func Example() {
	t := &exampleT{} // a test has its *testing.T
	defer t.end()
	ctx := context.Background()

	cache := lastgoodtest.NewCache(t, nil)
	rates, err := middleware.NewMethod[string, float64](cache, "rates", middleware.Shared(), nil)
	if err != nil {
		t.Fatal(err)
	}
	backend := func(context.Context, string) (float64, error) { return 1.12, nil }
	lastgoodtest.Seed(ctx, t, rates, "EUR", 1.08, 24*time.Hour)

	end := lastgoodtest.Outage(t, cache)
	rate, result, _ := rates.Do(ctx, "EUR", backend)
	fmt.Println(rate, result.Origin, result.Age.Round(time.Hour))

	end()
	rate, result, _ = rates.Do(ctx, "EUR", backend)
	fmt.Println(rate, result.Origin)
	// Output:
	// 1.08 fallback 24h0m0s
	// 1.12 backend
}

// exampleT lets the example run outside a test.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Output() io.Writer                 { return io.Discard }
func (*exampleT) Error(args ...any)                 { log.Panic(args...) }
func (*exampleT) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*exampleT) Fatal(args ...any)                 { log.Panic(args...) }
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range t.cleanups {
		defer f() // last first, as a test runs them
	}
}
