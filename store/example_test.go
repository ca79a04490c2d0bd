package store_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/sqlite"
)

// printing wraps a store, and prints each put to one table.
type printing struct{ store.Store }

func (p printing) Write(ctx context.Context, mutations []store.Mutation) []error {
	for _, m := range mutations {
		if m.Op == store.Put && m.Table == "greeting" {
			fmt.Printf("put in %s, under a %d-byte hash\n", m.Table, len(m.Key.Partition))
		}
	}
	return p.Store.Write(ctx, mutations)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func Example() {
	dir := must(os.MkdirTemp("", "lastgood"))
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
	cache := must(middleware.New(printing{must(sqlite.Open(filepath.Join(dir, "lastgood.db"), nil))}, nil))

	greeting := must(middleware.NewMethod[string, string](cache, "greeting", middleware.Shared(), nil))
	must(greeting.Wrap(func(context.Context, string) (string, error) { return "hello", nil })(context.Background(), "en"))
	fmt.Println(cache.Close())
	// Output:
	// put in greeting, under a 16-byte hash
	// <nil>
}
