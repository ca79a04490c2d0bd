package storage_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

type note struct {
	At   time.Time
	Text string
}

// notes adds an interval method to in. Its call has the backend answer one hour
// with text and err, and returns the text that the caller got.
func (in *instance) notes() func(id, hour int, text string, err error) string {
	m := testrig.Must(middleware.NewInterval[int](in.cache, "notes", perUser, func(n note) time.Time { return n.At },
		&middleware.IntervalOptions{MethodOptions: middleware.MethodOptions{NoShedding: true}}))
	return func(id, hour int, text string, err error) string {
		from := payday.Add(time.Duration(hour) * time.Hour)
		got, _, failure := m.Do(in.ctx, id, from, from.Add(time.Hour),
			func(context.Context, int, time.Time, time.Time) ([]note, error) { return []note{{from, text}}, err })
		if failure != nil || len(got) != 1 {
			return ""
		}
		return got[0].Text
	}
}

// pricesFit fails the test if a batch of n new prices does not fit in the queue.
func (in *instance) pricesFit(n int) {
	in.t.Helper()
	in.askPrices(ids(0, n), nil)
	want(in.t, "dropped prices", in.stats("prices").Skipped[middleware.SkipQueueFull], 0)
}

func TestAHotIntervalsBacklogGivesWayWhileItIsBeingMerged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		in := start(t, mem, middleware.Options{})
		notes, text := in.notes(), strings.Repeat("x", 64<<10)
		notes(1, 0, "first", nil)
		in.flush()
		mem.Slow(5*time.Second, memstore.Scan, memstore.Write)
		notes(1, 0, text, nil)
		time.Sleep(time.Second)
		const calls = 1200
		for hour := range calls {
			notes(1, hour, text, nil)
		}
		for hour := range 200 { // these take what room the large ones have left
			notes(1, calls+hour, "small", nil)
		}
		in.pricesFit(40_000)

		mem.Heal()
		in.flush()
		served := 0
		for hour := 1; hour < calls+200; hour++ {
			if notes(1, hour, "", errBusy{}) != "" {
				served++
			}
		}
		want(t, "notes served or counted", uint64(served)+in.stats("notes").Skipped[middleware.SkipQueueFull], calls+199)
	})
}

func TestABurstOfOutdatedRangesGivesWayAndStillHolds(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		opts.QueueBytes = 1 << 20
		in, keys := start(t, mem.Open(), opts), ids(0, 1500)
		for _, id := range keys {
			in.history(id, nil)
			in.flush()
		}
		mem.Fail(errStore, memstore.Write)
		for _, id := range keys {
			_, _, err := in.payments.Do(in.ctx, id, payday, payday.Add(time.Hour),
				func(context.Context, int, time.Time, time.Time) ([]time.Time, error) { return []time.Time{{}}, nil })
			testrig.Check(t, err)
		}
		in.pricesFit(1000)
		mem.Heal()
		testrig.Check(t, in.cache.Close())
		in = start(t, mem.Open(), opts)
		for _, id := range keys {
			want(t, fmt.Sprint("history ", id), in.history(id, errBusy{}), false)
		}
	})
}

func TestAnswersThatTheWriterHoldsLeaveRoomForOtherMethods(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		opts.QueueBytes = 1 << 20
		in := start(t, mem, opts)
		in.balance(0, 1, nil)
		in.flush()
		mem.Slow(time.Second, memstore.Write)
		in.balance(0, 2, nil)
		synctest.Wait()
		for id := range 5000 {
			in.balance(id+1, 1, nil)
		}
		time.Sleep(1500 * time.Millisecond) // the writer has taken them all
		for id := range 10 {
			in.balance(-id-1, 1, nil)
		}
		in.pricesFit(200)
		mem.Heal()
	})
}

// smallCells is a store that refuses the cells over a size.
type smallCells struct {
	store.Store
	maxBytes int
}

func (s smallCells) Write(ctx context.Context, mutations []store.Mutation) []error {
	errs := make([]error, len(mutations))
	for i, m := range mutations {
		if m.Table != store.Catalog && !store.IsFloor(m.Cell) && len(m.Cell) > s.maxBytes {
			errs[i] = store.ErrTooLarge
		} else if failed := s.Store.Write(ctx, mutations[i:i+1]); failed != nil {
			errs[i] = failed[0]
		}
	}
	return storeutil.Outcome(errs)
}

func TestARangeThatTheStoreRefusesHidesTheAnswerBefore(t *testing.T) {
	for maxBytes, otherRange := range map[int]string{1000: "kept", 0: ""} {
		eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
			in := start(t, mem.Open(), opts)
			notes := in.notes()
			notes(1, 0, "old", nil)
			notes(1, 5, "kept", nil)
			testrig.Check(t, in.cache.Close())

			time.Sleep(time.Second)
			in = start(t, smallCells{mem.Open(), maxBytes}, opts)
			in.notes()(1, 0, strings.Repeat("new", 1000), nil)
			time.Sleep(time.Second)
			want(t, "refusals", in.stats("notes").Skipped[middleware.SkipRefused], 1)
			notes = start(t, mem.Open(), opts).notes()
			want(t, "the refused range", notes(1, 0, "", errBusy{}), "")
			want(t, "another range", notes(1, 5, "", errBusy{}), otherRange)
		})
	}
}

// hungTable is a store in which the reads of one table never end.
type hungTable struct {
	store.Store
	table string
}

func (s hungTable) Get(ctx context.Context, table string, keys []store.Key) ([]store.Entry, error) {
	if table == s.table {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Store.Get(ctx, table, keys)
}

func TestOneMethodsHungReadsDoNotMakeAnotherServeWhatWasDeleted(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		in, other := start(t, hungTable{mem.Open(), "prices"}, opts), start(t, mem.Open(), opts)
		in.balance(1, 100, nil)
		in.flush()
		time.Sleep(100 * time.Millisecond)
		in.balance(1, 100, nil) // unchanged, so it waits in the queue
		time.Sleep(100 * time.Millisecond)
		other.balance(1, 0, errForbidden)
		other.flush()
		in.askPrices([]int{1}, errBusy{})
		time.Sleep(time.Millisecond)
		want(t, "the forbidden balance", in.stored(1), -1)
	})
}
