// Command crowdbench measures the first moment of an outage. A crowd calls a hung backend all at once, each caller
// for another key that is in the embedded store alone. It fails unless 99% are answered within their deadline in
// every round. It runs in real time, so give it a quiet machine.
//
//	go run ./crowdbench
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

const goal = 0.99

type account struct {
	ID        int
	Statement string
}

func fetch(_ context.Context, id int) (account, error) {
	return account{id, strings.Repeat(fmt.Sprintf("%9d ", id), 100)}, nil
}

func hang(ctx context.Context, _ int) (account, error) {
	<-ctx.Done()
	return account{}, ctx.Err()
}

func main() {
	callers := flag.Int("callers", 2000, "how many call at once")
	deadline := flag.Duration("deadline", 250*time.Millisecond, "how long each waits")
	rounds := flag.Int("rounds", 5, "how many times to measure, each on a new store")
	flag.Parse()
	if *callers < 1 || *deadline <= 0 || *rounds < 1 {
		log.Fatal("give a positive number of callers, deadline and number of rounds")
	}
	worst := 1.0
	for range *rounds {
		share, err := round(context.Background(), *callers, *deadline)
		if err != nil {
			log.Fatal(err)
		}
		worst = min(worst, share)
	}
	if worst < goal {
		log.Fatalf("the worst round answered %.1f%%, under %.0f%%", 100*worst, 100*goal)
	}
}

// round stores an answer for each caller, lets the crowd call, and returns the share that was answered in time.
func round(ctx context.Context, callers int, deadline time.Duration) (share float64, err error) {
	dir, err := os.MkdirTemp("", "crowdbench")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		return 0, err
	}
	cache, err := middleware.New(db, &middleware.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, errors.Join(err, db.Close())
	}
	defer func() { err = errors.Join(err, cache.Close()) }()
	accounts, err := middleware.NewMethod[int, account](cache, "accounts", middleware.Shared(), nil)
	if err != nil {
		return 0, err
	}
	for id := range callers {
		if _, _, err := accounts.Do(ctx, id, fetch); err != nil {
			return 0, err
		}
	}
	if err := cache.Flush(ctx); err != nil {
		return 0, err
	}
	return crowd(ctx, accounts, callers, deadline), nil
}

func crowd(ctx context.Context, accounts *middleware.Method[int, account], callers int, deadline time.Duration) float64 {
	var answered, late atomic.Int64
	var wg sync.WaitGroup
	took := make([]time.Duration, callers)
	start := make(chan struct{})
	for id := range callers {
		want, _ := fetch(ctx, id)
		wg.Go(func() {
			<-start
			began := time.Now()
			ctx, cancel := context.WithTimeout(ctx, deadline)
			defer cancel()
			got, _, err := accounts.Do(ctx, id, hang)
			took[id] = time.Since(began)
			if err != nil || got != want {
				return
			}
			if took[id] > deadline {
				late.Add(1)
				return
			}
			answered.Add(1)
		})
	}
	close(start)
	wg.Wait()
	slices.Sort(took)
	share := float64(answered.Load()) / float64(callers)
	fmt.Printf("%d callers with %v each: %.1f%% answered in time, %d more too late; median wait %v, longest %v\n",
		callers, deadline, 100*share, late.Load(),
		took[callers/2].Round(time.Millisecond), took[callers-1].Round(time.Millisecond))
	return share
}
