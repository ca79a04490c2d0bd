package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	zipfKeys = 10_000
	zipfSkew = 1.1
	// A round of saves fits the default write queue, so that none is dropped.
	savesPerRound = 16_000
	readKeys      = 20_000
)

// spread makes n calls from several callers.
func spread(ctx context.Context, callers, n int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range callers {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := call(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// A race is one row of the report.
type race struct {
	title          string
	field          field
	callers, calls int
	call           func(ctx context.Context, c contestant, i int) error
	untilStored    bool
	// The least speed-ups over the driver's defaults and over no coalescing; zero for none.
	goals [2]float64
}

// round returns the mean seconds for each call and, for a lone caller, the median
// call's. With many callers the two are the same.
func (r *race) round(ctx context.Context, c contestant) (mean, typical float64, err error) {
	runtime.GC()
	each := make([]float64, r.calls)
	began := time.Now()
	err = spread(ctx, r.callers, r.calls, func(ctx context.Context, i int) error {
		defer func(began time.Time) { each[i] = time.Since(began).Seconds() }(time.Now())
		return r.call(ctx, c, i)
	})
	took := time.Since(began)
	if err = errors.Join(err, c.flush(ctx)); r.untilStored {
		took = time.Since(began)
	}
	if mean = took.Seconds() / float64(r.calls); r.callers > 1 {
		return mean, mean, err
	}
	return mean, median(each), err
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func (b *bench) race(ctx context.Context, r race) error {
	var means, typicals [len(r.field)][]float64
	for round := range b.warmUps + b.rounds {
		for turn := range r.field {
			i := (round + turn) % len(r.field)
			mean, typical, err := r.round(ctx, r.field[i])
			if err != nil {
				return err
			}
			if round >= b.warmUps {
				means[i], typicals[i] = append(means[i], mean), append(typicals[i], typical)
			}
		}
	}
	fmt.Printf("\n%s\n", r.title)
	for i, name := range []string{"lastgood", "by hand, defaults", "by hand, no coalescing"} {
		seconds, ratio := median(typicals[i]), ""
		if i > 0 {
			ratio = "lastgood is " + atLeast(seconds/median(typicals[0]), r.goals[i-1])
		}
		figure := fmt.Sprintf("%9.0f /s", 1/seconds)
		if r.callers == 1 {
			figure = fmt.Sprintf("%9.1f µs median, %7.1f mean", seconds*1e6, median(means[i])*1e6)
		}
		fmt.Printf("  %-24s %s   %s\n", name, figure, ratio)
	}
	return nil
}

func records(n int) (keys []string, answers []Record) {
	for id := range n {
		keys, answers = append(keys, keyOf(id)), append(answers, newRecord(id, medium))
	}
	return keys, answers
}

func (b *bench) saves(ctx context.Context) error {
	f, err := b.field(ctx, "saves", 0)
	if err != nil {
		return err
	}
	_, answers := records(zipfKeys)
	var next atomic.Int64
	distinct := func(ctx context.Context, c contestant, i int) error {
		return c.save(ctx, keyOf(int(next.Add(1))), &answers[i%len(answers)])
	}
	for _, r := range []race{
		{"Distinct answers stored per second, 128 callers, none dropped", f, 128, savesPerRound, distinct, true, [2]float64{1.3, 1.3}},
		{"Distinct answers stored per second, 16 callers, none dropped", f, 16, savesPerRound, distinct, true, [2]float64{2, 2}},
		{"Time added to a healthy call, one caller", f, 1, 400, distinct, false, [2]float64{50, 50}},
	} {
		if err := b.race(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) reads(ctx context.Context) error {
	f, err := b.field(ctx, "reads", 0)
	if err != nil {
		return err
	}
	withMemory, err := b.field(ctx, "reads", 64<<20)
	if err != nil {
		return err
	}
	if _, err := b.fill(ctx, readKeys, medium, f[0], f[2]); err != nil {
		return err
	}
	// A fallback is read from disk, or its cache, and not from a memtable.
	if err := b.compact(ctx, "reads", "reads_json"); err != nil {
		return err
	}
	keys, answers := records(readKeys)
	read := func(ctx context.Context, c contestant, id int) error {
		got, err := c.load(ctx, keys[id])
		if err == nil && (got.Account != answers[id].Account || len(got.Operations) != medium) {
			err = fmt.Errorf("wrong answer for %s", keys[id])
		}
		return err
	}
	var next atomic.Int64
	distinct := func(ctx context.Context, c contestant, _ int) error { return read(ctx, c, int(next.Add(1))%readKeys) }
	ids, zipf := make([]int, 1<<20), newZipf()
	for i := range ids {
		ids[i] = int(zipf.Uint64())
	}
	skewed := func(ctx context.Context, c contestant, _ int) error {
		return read(ctx, c, ids[int(next.Add(1))%len(ids)])
	}
	for _, r := range []race{
		{"Fallback reads per second, 128 callers, distinct keys", f, 128, 10_000, distinct, false, [2]float64{}},
		{"Fallback reads per second, 128 callers, Zipf 1.1 over 10,000 keys, with the LRU tier", withMemory, 128, 10_000, skewed, false, [2]float64{2, 2}},
		{"Fallback read, one caller", f, 1, 500, distinct, false, [2]float64{2, 1 / 1.1}},
	} {
		if err := b.race(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

func newZipf() *rand.Zipf { return rand.NewZipf(rand.New(rand.NewPCG(1, 2)), zipfSkew, 1, zipfKeys-1) }

// skewedWrites takes a real minute, since that is how long an unchanged answer may wait.
func (b *bench) skewedWrites(ctx context.Context) error {
	const calls, pace = 1_000_000, time.Minute / 1_000_000
	ours, err := b.library(ctx, "skewed", 0)
	if err != nil {
		return err
	}
	keys, answers := records(zipfKeys)
	zipf, changes, began := newZipf(), rand.New(rand.NewPCG(3, 4)), time.Now()
	for i := range calls {
		if i%20 == 0 {
			time.Sleep(time.Until(began.Add(time.Duration(i) * pace)))
		}
		id := zipf.Uint64()
		if changes.IntN(100) == 0 {
			answers[id].Balance++
		}
		if err := ours.save(ctx, keys[id], &answers[id]); err != nil {
			return err
		}
	}
	if err := ours.flush(ctx); err != nil {
		return err
	}
	written := ours.stats().Written
	fmt.Printf("\nWrites for a million calls in %.0f s: Zipf 1.1 over 10,000 keys, 1%% of answers change\n", time.Since(began).Seconds())
	fmt.Printf("  %-24s %12d\n  %-24s %12d   lastgood makes fewer by %s\n", "lastgood", written, "by hand, one a call", calls, atLeast(calls/float64(written), 25))
	return nil
}
