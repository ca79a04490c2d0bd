package iface_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/lastgood/lastgood/iface"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

// This is what a generated wrapper does for one read and one write.
func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir) //nolint:errcheck // scratch files
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close() //nolint:errcheck // a service would log it

	var outage error
	next := func(context.Context, string) (int, error) { return 3, outage }
	b := iface.NewBuilder(cache, next, "shop", middleware.MethodOptions{})
	stock := iface.Method[string, int](b, "stock", "1", middleware.Shared(), middleware.MethodOptions{})
	if err := b.Err(); err != nil {
		log.Panic(err)
	}

	ctx := context.Background()
	for _, outage = range []error{nil, errors.New("down")} {
		count, result, _ := stock.Do(ctx, "kettle", next)
		fmt.Println(stock.Name(), count, result.Origin)
	}

	var outdater iface.Outdater
	outdater.Outdate(ctx, func(ctx context.Context) error { return stock.Forget(ctx, "kettle") })
	_, _, err = stock.Do(ctx, "kettle", next)
	fmt.Println(err)
	// Output:
	// shop_stock 3 backend
	// shop_stock 3 fallback
	// down
}
