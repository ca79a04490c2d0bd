package lastgoodtest

import (
	"context"
	"math/big"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/middleware"
)

// sameValue looks at every field, but not at what a type keeps for its own use.
var sameValue = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmpopts.EquateNaNs(),
	protocmp.Transform(),
	cmp.Comparer(func(a, b big.Int) bool { return a.Cmp(&b) == 0 }),
	cmp.Comparer(func(a, b big.Rat) bool { return a.Cmp(&b) == 0 }),
}

// CheckRoundTrip fails the test unless sample can be stored, and comes back from
// the store equal in every field. opts are the method's MethodOptions.Value, or
// nil. The failure names the field and, if it cannot be stored, the fix.
//
// Whether a value can be stored depends on which fields are set, so use a real
// answer of the backend, and clear the fields that opts skip.
func CheckRoundTrip[V any](t testing.TB, sample V, opts *codec.Options) {
	t.Helper()
	if reflect.ValueOf(&sample).Elem().IsZero() {
		t.Fatalf("lastgoodtest: the sample is a zero %v, which proves nothing; fill it in as the backend would", reflect.TypeFor[V]())
	}
	cache := NewCache(t, nil)
	method, err := middleware.NewMethod[string, V](cache, "sample", middleware.Shared(), &middleware.MethodOptions{Value: opts})
	if err != nil {
		t.Fatal(err)
	}
	Seed(t.Context(), t, method, "key", sample, 0)
	// With the queue empty and no LRU tier, the answer comes from the stored cell.
	if err := cache.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	Outage(t, cache)
	got, _, err := method.Do(t.Context(), "key", func(context.Context, string) (V, error) { return sample, nil })
	if err != nil {
		t.Fatalf("lastgoodtest: the sample was stored, but cannot be read back: %v", cache.Stats().Methods[method.Name()].Unusable)
	}
	if diff := cmp.Diff(sample, got, sameValue); diff != "" {
		t.Errorf("lastgoodtest: a fallback would differ from the answer (-answer +fallback):\n%s", diff)
	}
}
