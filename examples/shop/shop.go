package main

import (
	"context"
	"time"
)

//go:generate go run ../../cmd/lastgood gen --type Shop

// Shop is what the storefront needs of its backend.
type Shop interface {
	//lastgood:read shared
	Search(ctx context.Context, query string, tags ...string) (skus []string, total int, err error)
	//lastgood:read user=buyer
	Offer(ctx context.Context, buyer, sku string) (Offer, error)
	//lastgood:read user
	Cart(ctx context.Context) ([]string, error)

	//lastgood:read shared batch=skus
	Stock(ctx context.Context, skus []string) (map[string]int, error)
	//lastgood:read user interval=from,to at=Placed
	Orders(ctx context.Context, from, to time.Time) ([]Order, error)

	//lastgood:outdates Cart Stock(sku)
	AddToCart(ctx context.Context, sku string) error

	Ping(ctx context.Context) error
}

// Offer is the price of an article for one buyer.
type Offer struct {
	SKU   string
	Cents int
}

// Order is a past purchase.
type Order struct {
	SKU    string
	Placed time.Time
}
