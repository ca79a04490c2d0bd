package lastgoodtest_test

import (
	"testing"
	"time"

	"github.com/lastgood/lastgood/lastgoodtest"
	"github.com/lastgood/lastgood/middleware"
)

// The kit needs a running test, so this is the body of one.
func Example() {
	_ = func(t *testing.T) {
		cache := lastgoodtest.NewCache(t, nil)
		rates, err := middleware.NewMethod[string, float64](cache, "rates", middleware.Shared(), nil)
		if err != nil {
			t.Fatal(err)
		}
		lastgoodtest.Seed(t.Context(), t, rates, "EUR", 1.08, 24*time.Hour)

		end := lastgoodtest.Outage(t, cache)
		// Calls for EUR now get 1.08, a day old.
		end()
	}
}
