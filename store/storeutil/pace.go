package storeutil

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Backoff paces the retries of one goroutine. Each pause is drawn at random from
// the upper half of a bound that doubles from First to Max, so that instances
// which failed together do not retry together.
type Backoff struct {
	First, Max time.Duration

	bound time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.bound = min(max(2*b.bound, b.First), b.Max)
	return b.bound - rand.N(b.bound/2+1)
}

// Wait takes the next pause, or returns the error of ctx if that ends first.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sweep runs a store's clean-up until ctx ends. It calls round at each interval,
// and passes warn the first error of each run of failures.
func Sweep(ctx context.Context, interval time.Duration, round func(context.Context) error, warn func(error)) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		err := round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			warn(err)
		}
		failing = err != nil
	}
}

// InSteps calls step until it has no more to do, it fails, or limit has passed.
// After each step it rests for as long as that took, so that a backlog of clean-up
// leaves the database to writers at least half of the time.
func InSteps(ctx context.Context, limit time.Duration, step func() (more bool, err error)) error {
	for began := time.Now(); time.Since(began) < limit; {
		stepBegan := time.Now()
		more, err := step()
		if err != nil || !more {
			return err
		}
		if err := Sleep(ctx, time.Since(stepBegan)); err != nil {
			return err
		}
	}
	return nil
}
