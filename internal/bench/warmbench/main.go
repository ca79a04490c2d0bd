//go:build unix

// Command warmbench warms a million keys into the embedded store, and fails
// unless that takes under 100 MB and keeps within 5% of the set rate.
//
//	go run ./warmbench
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

const (
	memoryGoalMB = 100
	rateGoal     = 0.05
)

type account struct {
	ID       int
	Holder   string
	IBAN     string
	Cents    int64
	Currency string
}

func fetch(_ context.Context, id int) (account, error) {
	return account{id, fmt.Sprintf("Customer number %d", id), fmt.Sprintf("DE%020d", id), 37 * int64(id), "EUR"}, nil
}

func main() {
	keys := flag.Int("keys", 1_000_000, "how many keys to warm")
	rate := flag.Float64("rate", 5000, "backend calls a second")
	flag.Parse()
	if *keys < 10 || *rate <= 0 {
		log.Fatal("give at least 10 keys and a positive rate")
	}
	if err := run(context.Background(), *keys, *rate); err != nil {
		log.Fatal(err)
	}
}

// peakMB is the most that the process has had resident. Unlike the heap's size,
// it includes SQLite's own memory.
func peakMB() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	if runtime.GOOS == "darwin" { // bytes there, KiB elsewhere
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * 1024 / 1e6
}

func run(ctx context.Context, keys int, rate float64) (err error) {
	dir, err := os.MkdirTemp("", "warmbench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		return err
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cache.Close()) }()
	accounts, err := middleware.NewMethod[int, account](cache, "accounts", middleware.Shared(), nil)
	if err != nil {
		return err
	}
	if err := cache.Init(ctx); err != nil {
		return err
	}

	ids := func(yield func(int) bool) {
		for id := range keys {
			if !yield(id) {
				return
			}
		}
	}
	fmt.Printf("%10s %10s %10s %10s\n", "keys", "a second", "peak MB", "queue MB")
	began, next := time.Now(), keys/10
	report, err := middleware.Warm(ctx, cache, ids, func(ctx context.Context, id int) error {
		_, _, err := accounts.Do(ctx, id, fetch)
		return err
	}, &middleware.WarmOptions{Rate: rate, Progress: func(r middleware.WarmReport) {
		if r.Done() >= next {
			next += keys / 10
			fmt.Printf("%10d %10.0f %10.1f %10.1f\n", r.Done(), float64(r.Done())/time.Since(began).Seconds(), peakMB(), float64(cache.Stats().QueueBytes)/1e6)
		}
	}})
	if err != nil {
		return err
	}
	took, peak := time.Since(began), peakMB()
	achieved := float64(keys) / took.Seconds()
	fmt.Printf("%d keys in the store after %v: %.0f a second, %+.1f%% from the set %.0f; peak memory %.1f MB\n",
		report.Saved, took.Round(time.Second/10), achieved, 100*(achieved/rate-1), rate, peak)

	if err := cache.SetMode(ctx, "accounts", middleware.ModeOpen, time.Hour); err != nil {
		return err
	}
	for id := 0; id < keys; id += max(1, keys/1000) {
		want, _ := fetch(ctx, id)
		if got, _, err := accounts.Do(ctx, id, fetch); err != nil || got != want {
			return errors.Join(fmt.Errorf("key %d falls back on %+v", id, got), err)
		}
	}
	switch {
	case report.Saved != keys:
		return fmt.Errorf("not every key was saved: %+v", report)
	case peak >= memoryGoalMB:
		return fmt.Errorf("memory is not under %d MB", memoryGoalMB)
	case math.Abs(achieved/rate-1) > rateGoal:
		return fmt.Errorf("the rate is not within %.0f%%", 100*rateGoal)
	}
	return nil
}
