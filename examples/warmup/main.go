// Command warmup fills a cache from a list of customers before any of them has
// called, and then answers them while the backend is down.
//
//	go run ./examples/warmup
//
// With -store, interrupt it and run it again: it resumes where it stopped.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
)

const customerCount = 1000

// Balance is the backend's answer.
type Balance struct {
	Cents    int64
	Currency string
}

type customerKey struct{}

func asCustomer(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, customerKey{}, id)
}

func customerOf(ctx context.Context) string {
	id, _ := ctx.Value(customerKey{}).(string)
	return id
}

// customers stands for a cursor over a table that would not fit in memory.
func customers() iter.Seq[string] {
	return func(yield func(string) bool) {
		for n := range customerCount {
			if !yield(fmt.Sprintf("customer-%d", n)) {
				return
			}
		}
	}
}

// ledger is the backend. Every 250th customer has closed their account.
type ledger struct{ down atomic.Bool }

func (l *ledger) Balance(ctx context.Context, currency string) (Balance, error) {
	var n int64
	if _, err := fmt.Sscanf(customerOf(ctx), "customer-%d", &n); err != nil {
		return Balance{}, middleware.Rejected(err)
	}
	time.Sleep(5 * time.Millisecond)
	switch {
	case l.down.Load():
		return Balance{}, errors.New("the ledger is down")
	case n%250 == 0:
		return Balance{}, middleware.Gone(errors.New("the account is closed"))
	}
	return Balance{Cents: 1000 + 37*n, Currency: currency}, nil
}

func main() {
	store := flag.String("store", "", "where answers are saved: a file, or a postgres:// or cassandra:// URL (default: a temporary file)")
	rate := flag.Float64("rate", 300, "backend calls a second")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, os.Stderr, *store, *rate)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out, progress io.Writer, storeName string, rate float64) (err error) {
	if storeName == "" {
		dir, err := os.MkdirTemp("", "lastgood-warmup")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
		storeName = filepath.Join(dir, "lastgood.db")
	}
	db, err := storeurl.Open(storeName, true) // a service calls sqlite.Open or cassandra.Open
	if err != nil {
		return err
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		return errors.Join(err, db.Close())
	}
	defer func() { err = errors.Join(err, cache.Close()) }()
	balances, err := middleware.NewMethod[string, Balance](cache, "balance", middleware.PerUser(customerOf), nil)
	if err != nil {
		return err
	}
	if err := cache.Init(ctx); err != nil {
		return err
	}
	backend := &ledger{}

	bar := progressbar.NewOptions(customerCount, progressbar.OptionSetWriter(progress),
		progressbar.OptionSetDescription("warming"), progressbar.OptionShowCount())
	report, err := middleware.Warm(ctx, cache, customers(), func(ctx context.Context, id string) error {
		_, _, err := balances.Do(asCustomer(ctx, id), "EUR", backend.Balance)
		return err
	}, &middleware.WarmOptions{
		Rate:            rate,
		Concurrency:     8,
		SkipFresherThan: time.Hour,
		Progress:        func(r middleware.WarmReport) { _ = bar.Set(r.Done()) },
	})
	fmt.Fprintln(progress)
	fmt.Fprintf(out, "Saved %d, already fresh %d, failed %d.\n", report.Saved, report.Fresh, report.Failed)
	for _, kind := range slices.Sorted(maps.Keys(report.Failures)) {
		fmt.Fprintf(out, "  %d %s, such as: %v\n", report.Failures[kind], kind, report.Examples[kind])
	}
	if err != nil {
		return err
	}

	backend.down.Store(true)
	fmt.Fprintln(out, "The ledger goes down, and the first customers arrive.")
	for _, id := range []string{"customer-7", "customer-999", "customer-250"} {
		balance, res, err := balances.Do(asCustomer(ctx, id), "EUR", backend.Balance)
		if err != nil {
			fmt.Fprintf(out, "  %-12s  error: %v\n", id, err)
			continue
		}
		fmt.Fprintf(out, "  %-12s  %d.%02d %s, from the %s, %v old\n", id, balance.Cents/100, balance.Cents%100, balance.Currency, res.Origin, res.Age.Round(time.Millisecond))
	}
	return nil
}
