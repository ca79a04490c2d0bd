package simulation

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
)

type weather int

const (
	fine    weather = iota
	slow            // each leg takes up to two seconds
	flaky           // requests and replies get lost, and a failed write may land late
	down            // everything fails at once
	hanging         // nothing returns
	numWeathers
)

// maxLeg is the longest that a request or a reply travels in fine weather.
const maxLeg = 2 * time.Millisecond

var errLink = errors.New("the link to the store failed")

// A link is one instance's way to the store. The world's mutex guards it.
type link struct {
	store.Store
	lateTo store.Store // takes the writes that land late, also after Close

	world *world
	rng   *rand.Rand

	weather weather
	changed chan struct{}
	trouble []period
}

type period struct{ from, to time.Duration }

func (p period) String() string { return p.from.String() + ".." + p.to.String() }

// set needs the mutex.
func (l *link) set(w weather, now moment) {
	switch {
	case l.weather == fine && w != fine:
		l.trouble = append(l.trouble, period{now.t, never.t})
	case l.weather != fine && w == fine:
		l.trouble[len(l.trouble)-1].to = now.t
	}
	l.weather = w
	close(l.changed)
	l.changed = make(chan struct{})
}

// leg is the journey of one request or reply.
func (l *link) leg(ctx context.Context) error {
	l.world.mu.Lock()
	w, changed, lost := l.weather, l.changed, l.rng.IntN(4) == 0
	delay := between(l.rng, 0, maxLeg)
	if w == slow {
		delay = between(l.rng, 0, 2*time.Second)
	}
	l.world.mu.Unlock()

	var arrived <-chan time.Time
	switch {
	case w == down, w == flaky && lost:
		return errLink
	case w == fine:
		return sleep(ctx, delay)
	case w != hanging:
		arrived = time.After(delay)
	}
	select {
	case <-arrived:
		return nil
	case <-changed:
		return errLink
	case <-ctx.Done():
		return ctx.Err()
	}
}

func roundTrip[T any](ctx context.Context, l *link, do func() (T, error)) (result T, err error) {
	if err := l.leg(ctx); err != nil {
		return result, err
	}
	got, err := do()
	if err := l.leg(ctx); err != nil {
		return result, err
	}
	return got, err
}

func (l *link) Get(ctx context.Context, table string, keys []store.Key) ([]store.Entry, error) {
	return roundTrip(ctx, l, func() ([]store.Entry, error) { return l.Store.Get(ctx, table, keys) })
}

func (l *link) Scan(ctx context.Context, table string, partition []byte, ranges []store.Range) ([]store.Entry, error) {
	return roundTrip(ctx, l, func() ([]store.Entry, error) { return l.Store.Scan(ctx, table, partition, ranges) })
}

func (l *link) Schema(ctx context.Context) (codec.Schema, error) {
	return roundTrip(ctx, l, func() (codec.Schema, error) { return l.Store.Schema(ctx) })
}

func (l *link) Write(ctx context.Context, mutations []store.Mutation) []error {
	failed := func(err error) []error { return slices.Repeat([]error{err}, len(mutations)) }
	l.inspect(mutations)
	if err := l.leg(ctx); err != nil {
		return failed(err)
	}
	errs := failed(nil)
	for i, m := range mutations {
		l.world.mu.Lock()
		fails, late := l.weather == flaky && l.rng.IntN(4) == 0, between(l.rng, -3*time.Second, 3*time.Second)
		l.world.mu.Unlock()
		if !fails {
			errs[i] = errors.Join(l.Store.Write(ctx, mutations[i:i+1])...)
		} else if errs[i] = errLink; late > 0 {
			l.world.deliverLate(l.lateTo, m, late)
		}
	}
	if err := l.leg(ctx); err != nil {
		return failed(err)
	}
	if errors.Join(errs...) == nil {
		return nil
	}
	return errs
}

func (l *link) inspect(mutations []store.Mutation) {
	for _, m := range mutations {
		for _, b := range [][]byte{m.Key.Partition, m.Key.Row, m.Rows.From, m.Rows.To, m.Cell} {
			if bytes.Contains(b, []byte(private)) {
				l.world.note(func(moment) { l.world.violated(keysAreHashed, "table %s was sent %q", m.Table, b) })
			}
		}
	}
}

// deliverLate applies a mutation after its writer was told that it failed.
func (w *world) deliverLate(to store.Store, m store.Mutation, delay time.Duration) {
	for _, b := range []*[]byte{&m.Key.Partition, &m.Key.Row, &m.Rows.From, &m.Rows.To, &m.Cell} {
		*b = bytes.Clone(*b)
	}
	w.background.Go(func() {
		time.Sleep(delay)
		to.Write(context.Background(), []store.Mutation{m})
	})
}

// between returns a whole number of milliseconds.
func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64((most-least)/time.Millisecond)+1))*time.Millisecond
}

func sleep(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }
