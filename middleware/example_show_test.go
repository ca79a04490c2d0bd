package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func ExampleCache_ShowUser() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	type Balance struct{ Cents int64 }
	ctx, ann := context.Background(), middleware.PerUser(func(context.Context) string { return "ann" })
	balances, err := middleware.NewMethod[string, Balance](cache, "balance", ann, nil)
	if err != nil {
		log.Panic(err)
	}
	_, _, err = balances.Do(ctx, "savings", func(context.Context, string) (Balance, error) { return Balance{1200}, nil })
	if err := errors.Join(err, cache.Flush(ctx)); err != nil {
		log.Panic(err)
	}

	answers, err := cache.ShowUser(ctx, "ann")
	if err != nil {
		log.Panic(err)
	}
	for _, a := range answers {
		fmt.Println(a.Method, string(a.Value))
	}
	// Output: balance {"cents":1200}
}

func ExampleCopy() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	from, fromErr := sqlite.Open(filepath.Join(dir, "old.db"), nil)
	to, toErr := sqlite.Open(filepath.Join(dir, "new.db"), nil) // or postgres.Open, or cassandra.Open
	if err := errors.Join(fromErr, toErr); err != nil {
		log.Panic(err)
	}
	defer to.Close()

	ctx := context.Background()
	cache, err := middleware.New(from, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()
	rates, err := middleware.NewMethod[string, int](cache, "get_rate", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	_, _, err = rates.Do(ctx, "EUR", func(context.Context, string) (int, error) { return 425, nil })
	if err := errors.Join(err, cache.Flush(ctx)); err != nil {
		log.Panic(err)
	}

	done, err := middleware.Copy(ctx, from, to, nil)
	fmt.Println(done.Cells, err)
	// Output: 1 <nil>
}
