// Command shop protects a whole interface with a generated wrapper. shop.go has
// the interface and its directives.
//
//	go run ./examples/shop
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

type userKey struct{}

func userFromContext(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	dir, err := os.MkdirTemp("", "lastgood-shop-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // scratch files
	store, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		return err
	}
	cache, err := middleware.New(store, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cache.Close()) }()

	next := &backend{}
	shop, err := NewFallbackShop(cache, next, &FallbackShopOptions{
		User:  userFromContext,
		Offer: middleware.MethodOptions{MaxAge: time.Hour},
	})
	if err != nil {
		return err
	}

	ctx := context.WithValue(context.Background(), userKey{}, "alice")
	show := func(when string) {
		fmt.Println(when)
		fmt.Println("  offer:", describe(shop.Offer(ctx, "alice", "kettle")))
		fmt.Println("  cart: ", describe(shop.Cart(ctx)))
	}
	show("The shop is up.")
	next.outage = errDown
	show("The shop is down.")
	fmt.Println("  add:  ", shop.AddToCart(ctx, "teapot"))
	show("That write may have been applied, so the stored cart is gone.")
	return nil
}

func describe(answer any, err error) any {
	if err != nil {
		return err
	}
	return answer
}
