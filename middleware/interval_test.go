package middleware_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

type Operation struct {
	At time.Time
	ID int
}

func (o Operation) Time() time.Time { return o.At }

const day = 24 * time.Hour

var epoch = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)

func dayN(n int) time.Time { return epoch.Add(time.Duration(n) * day) }

// ops makes one operation on each of the days, numbered by position.
func ops(days ...int) []Operation {
	items := []Operation{}
	for i, n := range days {
		items = append(items, Operation{dayN(n), 100*n + i})
	}
	return items
}

// A ledger is one instance with an interval method, for one user and key.
type ledger struct {
	*testing.T
	ctx     context.Context
	cache   *middleware.Cache
	history *middleware.Interval[string, Operation]
}

func newLedger(t *testing.T, s store.Store, opts *middleware.IntervalOptions) ledger {
	cache, _ := testrig.NewCache(t, s, middleware.Options{ReadTimeout: time.Minute, PollInterval: day, ReadinessSamples: -1})
	return ledger{t, asUser(t.Context(), "u"), cache, testrig.Must(middleware.NewInterval[string](cache, "history", perUser, Operation.Time, opts))}
}

func (l ledger) fetch(from, to time.Time, items []Operation) {
	l.Helper()
	got, _, err := l.history.Do(l.ctx, "k", from, to, func(context.Context, string, time.Time, time.Time) ([]Operation, error) {
		return slices.Clone(items), nil
	})
	if err != nil || len(got) != len(items) {
		l.Fatalf("got %d items, %v", len(got), err)
	}
}

func (l ledger) outage(from, to time.Time) ([]Operation, middleware.IntervalResult, error) {
	return l.history.Do(l.ctx, "k", from, to, func(context.Context, string, time.Time, time.Time) ([]Operation, error) {
		return nil, statusError(429)
	})
}

// want checks a fallback both from the queue and from the pages. A nil want is a miss.
func (l ledger) want(from, to time.Time, want []Operation) (res middleware.IntervalResult) {
	l.Helper()
	for range 2 {
		var got []Operation
		var err error
		if got, res, err = l.outage(from, to); (want == nil) != errors.Is(err, statusError(429)) {
			l.Fatalf("got %v, %v, want %v", got, err, want)
		}
		equal(l.T, "items", got, want)
		testrig.Check(l.T, l.cache.Flush(l.ctx))
	}
	return res
}

func inBubble(t *testing.T, test func(*testing.T, ledger)) {
	synctest.Test(t, func(t *testing.T) { test(t, newLedger(t, memstore.New(), nil)) })
}

func TestGapIsAMissAndEmptyIsAHit(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		l := newLedger(t, teststore.Open(t, location), nil)
		l.fetch(dayN(0), dayN(10), ops(0, 9))
		l.fetch(dayN(20), dayN(30), ops(20))
		l.want(dayN(0), dayN(30), nil)
		l.want(dayN(1), dayN(9), ops())
		l.fetch(dayN(10), dayN(20), nil)
		l.want(dayN(10), dayN(20), ops())
		res := l.want(dayN(5), dayN(30), append(ops(0, 9)[1:], ops(20)...))
		equal(t, "through", res.Through, dayN(30))

		testrig.Check(t, l.history.Forget(l.ctx, "k"))
		l.want(dayN(10), dayN(20), nil)
		l.fetch(dayN(10), dayN(12), ops(11))
		l.want(dayN(10), dayN(12), ops(11))
		newLedger(t, teststore.Open(t, location), nil).want(dayN(10), dayN(13), nil)
	})
}

func TestDescendingOrderAndEqualTimesAreKept(t *testing.T) {
	inBubble(t, func(_ *testing.T, l ledger) {
		older, newer := ops(4, 4, 4, 1), ops(7, 7)
		l.fetch(dayN(0), dayN(5), older)
		l.fetch(dayN(5), dayN(9), newer)
		l.want(dayN(2), dayN(9), append(newer, older[:3]...))
	})
}

func TestUnknownOrderIsNotGuessed(t *testing.T) {
	for order, want := range map[middleware.Order][]Operation{0: nil, middleware.Descending: append(ops(3), ops(1)...)} {
		l := newLedger(t, memstore.New(), &middleware.IntervalOptions{Order: order})
		l.fetch(dayN(0), dayN(2), ops(1))
		l.fetch(dayN(2), dayN(4), ops(3))
		l.want(dayN(0), dayN(4), want)
	}
}

func TestLastThirtyDays(t *testing.T) {
	inBubble(t, func(t *testing.T, l ledger) {
		then := time.Now().UTC()
		items := []Operation{{then.Add(-29*day - time.Hour), 1}, {then.Add(-time.Hour), 2}}
		l.fetch(then.Add(-30*day), then, items)
		time.Sleep(day)
		now := time.Now()
		res := l.want(now.Add(-30*day), now, items[1:])
		equal(t, "through", res.Through, then)
		equal(t, "age", res.Age, day)
		l.want(now.Add(-32*day), now, nil)
		l.want(then, now, nil)
	})
}

func TestRangeIntoTheFutureReachesOnlyToItsAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, l ledger) {
		then := time.Now().UTC()
		items := []Operation{{then.Add(-time.Hour), 1}}
		l.fetch(then.Add(-10*day), then.Add(20*day), items)
		time.Sleep(day)
		equal(t, "through", l.want(then.Add(-10*day), then.Add(20*day), items).Through, then)
		equal(t, "through", l.want(then.Add(-2*day), then.Add(-day), ops()).Through, then.Add(-day))
	})
}

func TestTruncatedAnswerClaimsOnlyWhatItCompleted(t *testing.T) {
	for _, tc := range []struct {
		items, whole []Operation
		from, to     time.Time
	}{
		{ops(1, 3, 5, 5), ops(1, 3), dayN(0), dayN(5)},
		{ops(8, 6, 5), ops(8, 6), dayN(5).Add(1), dayN(10)},
		{ops(5, 5), nil, dayN(0), dayN(5)},
	} {
		inBubble(t, func(t *testing.T, l ledger) {
			_, res, err := l.history.Do(l.ctx, "k", dayN(0), dayN(10), func(ctx context.Context, _ string, _, _ time.Time) ([]Operation, error) {
				middleware.Truncated(ctx)
				return tc.items, nil
			})
			testrig.Check(t, err)
			equal(t, "truncated", res.Truncated, true)
			l.want(tc.from, tc.to, tc.whole)
			l.want(dayN(5), dayN(5).Add(1), nil)
			l.want(dayN(0), dayN(10), nil)
		})
	}
}

func TestAnswerThatDoesNotFitHidesItsRange(t *testing.T) {
	for _, bad := range [][]Operation{ops(3, 6), ops(1, 3), ops(3, 5, 4)} {
		inBubble(t, func(t *testing.T, l ledger) {
			l.fetch(dayN(0), dayN(10), ops(1, 4, 8))
			l.fetch(dayN(2), dayN(6), bad)
			l.want(dayN(2), dayN(6), nil)
			l.want(dayN(0), dayN(2), ops(1))
			equal(t, "skipped", l.cache.Stats().Methods["history"].Skipped, map[string]uint64{"bad_interval": 1})
			_, _, err := l.outage(dayN(2), dayN(1))
			wantError(t, err, "is after to")
		})
	}
}

func TestWithdrawnAnswerStillHidesOlderOnes(t *testing.T) {
	inBubble(t, func(t *testing.T, l ledger) {
		l.fetch(dayN(0), dayN(10), ops(1, 4))
		time.Sleep(time.Hour)
		l.fetch(dayN(3), dayN(5), nil)
		testrig.Check(t, l.cache.Purge(l.ctx, "history", time.Now().Add(-time.Minute), time.Now()))
		l.want(dayN(3), dayN(5), nil)
		l.want(dayN(0), dayN(3), ops(1))
	})
}

func TestSlowOldIntervalLoses(t *testing.T) {
	for name, want := range map[string][]Operation{"answer": ops(), "Forget": nil, "EraseUser": nil} {
		synctest.Test(t, func(t *testing.T) {
			mem := memstore.New()
			a, b := newLedger(t, mem.Open(), nil), newLedger(t, mem.Open(), nil)
			testrig.Check(t, a.cache.Init(a.ctx))
			release := make(chan struct{})
			go func() {
				_, _, _ = a.history.Do(a.ctx, "k", dayN(0), dayN(5), func(context.Context, string, time.Time, time.Time) ([]Operation, error) {
					<-release
					return ops(1, 2), nil
				})
			}()
			time.Sleep(time.Second)
			switch name {
			case "answer":
				b.fetch(dayN(0), dayN(5), nil)
			case "Forget":
				testrig.Check(t, b.history.Forget(b.ctx, "k"))
			default:
				testrig.Check(t, b.cache.EraseUser(b.ctx, "u"))
			}
			b.fetch(dayN(5), dayN(6), nil)
			testrig.Check(t, b.cache.Flush(b.ctx))
			close(release)
			synctest.Wait()
			a.want(dayN(0), dayN(5), want)
			b.want(dayN(0), dayN(5), want)
			b.want(dayN(5), dayN(6), ops())
		})
	}
}

func TestOldReleaseNeitherStripsNorMakesUpAField(t *testing.T) {
	type Wider struct {
		At  time.Time
		ID  int
		Fee int
	}
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		old := newLedger(t, mem.Open(), nil)
		cache, _ := testrig.NewCache(t, mem.Open(), middleware.Options{})
		wider := testrig.Must(middleware.NewInterval[string](cache, "history", perUser, func(w Wider) time.Time { return w.At }, nil))
		do := func(from, to int, items []Wider, err error) ([]Wider, error) {
			time.Sleep(time.Second)
			defer func() { testrig.Check(t, cache.Flush(t.Context())) }()
			return wider.Wrap(func(context.Context, string, time.Time, time.Time) ([]Wider, error) { return items, err })(old.ctx, "k", dayN(from), dayN(to))
		}
		items := []Wider{{dayN(1), 100, 7}, {dayN(2), 201, 8}}
		testrig.Must(do(0, 5, items, nil))
		old.want(dayN(0), dayN(5), ops(1, 2))
		time.Sleep(time.Second)
		old.fetch(dayN(2), dayN(5), ops(3))
		old.want(dayN(0), dayN(5), append(ops(1), ops(3)...))
		if got, err := do(2, 5, nil, statusError(429)); err == nil {
			t.Fatalf("the new release was given %v for a range that the old one fetched last", got)
		}
		testrig.Must(do(0, 5, items, nil))
		equal(t, "items", testrig.Must(do(0, 5, nil, statusError(429))), items)
		old.want(dayN(0), dayN(5), ops(1, 2))
	})
}
