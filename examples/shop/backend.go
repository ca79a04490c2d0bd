package main

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/middleware"
)

// backend is a Shop with one article, which can be taken down.
type backend struct {
	outage error // what every call returns while it is down
}

var errDown = middleware.Outage(errors.New("the shop is down"))

func (b *backend) Search(context.Context, string, ...string) ([]string, int, error) {
	return []string{"kettle"}, 1, b.outage
}

func (b *backend) Offer(_ context.Context, _, sku string) (Offer, error) {
	return Offer{sku, 2450}, b.outage
}

func (b *backend) Cart(context.Context) ([]string, error) { return []string{"kettle"}, b.outage }

func (b *backend) Stock(context.Context, []string) (map[string]int, error) {
	return map[string]int{"kettle": 3}, b.outage
}

func (b *backend) Orders(context.Context, time.Time, time.Time) ([]Order, error) {
	return nil, b.outage
}

func (b *backend) AddToCart(context.Context, string) error { return b.outage }

func (b *backend) Ping(context.Context) error { return b.outage }
