package middleware_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// metered adds up what a store's scans of the history return.
type metered struct {
	store.Store
	rows, bytes atomic.Int64
}

func (s *metered) Scan(ctx context.Context, table string, partition []byte, ranges []store.Range) ([]store.Entry, error) {
	entries, err := s.Store.Scan(ctx, table, partition, ranges)
	for _, e := range entries {
		if table == "history" {
			s.rows.Add(1)
			s.bytes.Add(int64(len(e.Row) + len(e.Cell)))
		}
	}
	return entries, err
}

// cost is what one fallback reads.
func (s *metered) cost(l ledger, from, to time.Time, items int) (rows, bytes int64) {
	l.Helper()
	testrig.Check(l.T, l.cache.Flush(l.ctx))
	s.rows.Store(0)
	s.bytes.Store(0)
	got, _, err := l.outage(from, to)
	testrig.Check(l.T, err)
	equal(l.T, "items", len(got), items)
	return s.rows.Load(), s.bytes.Load()
}

// every returns the operations from from to to, of a backend that has one each step.
func every(step time.Duration, from, to time.Time) (items []Operation) {
	for i := int((from.Sub(epoch) + step - 1) / step); epoch.Add(time.Duration(i) * step).Before(to); i++ {
		items = append(items, Operation{epoch.Add(time.Duration(i) * step), i})
	}
	return items
}

func TestIntervalCostFollowsTheItems(t *testing.T) {
	s := &metered{Store: memstore.New()}
	l := newLedger(t, s, nil)
	first, last := time.Time{}, time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	l.fetch(first, last, ops(1, 500, 9000))
	if rows, _ := s.cost(l, first, last, 3); rows > 6 {
		t.Errorf("all time with three items took %d rows", rows)
	}
	l.want(time.Unix(-1<<60, 0), time.Unix(1<<60, 0), nil)

	var bytes [2]int64
	for i, days := range []int{30, 3650} {
		testrig.Check(t, l.history.Forget(l.ctx, "k"))
		l.fetch(dayN(0), dayN(days), every(3*time.Hour, dayN(0), dayN(days)))
		_, bytes[i] = s.cost(l, dayN(days/2), dayN(days/2+1), 8)
	}
	if bytes[1] > 2*bytes[0] {
		t.Errorf("a day took %d bytes from a month and %d from ten years", bytes[0], bytes[1])
	}
}

func TestSlidingWindowsLeaveAboutOneCopy(t *testing.T) {
	for _, tc := range []struct{ slide, step time.Duration }{{time.Minute, 5 * time.Hour}, {time.Hour, 7 * time.Hour}, {17 * time.Second, 3 * day}} {
		t.Run(fmt.Sprint(tc.slide), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := &middleware.IntervalOptions{MethodOptions: middleware.MethodOptions{Retention: 500 * day}}
				mem := memstore.New()
				s, once := &metered{Store: mem.Open()}, &metered{Store: memstore.New()}
				instances := []ledger{newLedger(t, s, opts), newLedger(t, mem.Open(), opts)}
				start := time.Now().Add(-30 * day)
				var end time.Time
				for i := range slides() {
					end = time.Now()
					l := instances[i%2]
					l.fetch(end.Add(-30*day), end, every(tc.step, end.Add(-30*day), end))
					testrig.Check(t, l.cache.Flush(l.ctx))
					time.Sleep(tc.slide)
				}
				all := every(tc.step, start, end)
				single := newLedger(t, once, opts)
				single.fetch(start, end, all)
				_, want := once.cost(single, start, end, len(all))
				_, got := s.cost(instances[0], start, end, len(all))
				t.Logf("%d items: %d bytes, against %d for one fetch", len(all), got, want)
				// The ages of the slivers take a kilobyte or so, however few the items.
				if got > max(want*3/2, 2<<10) {
					t.Errorf("that is over 1.5 copies")
				}
			})
		})
	}
}

func slides() int {
	if testing.Short() {
		return 500
	}
	return 10_000
}

func TestSlidingWindowsStayBelowTheTombstoneWarning(t *testing.T) {
	t.Parallel()
	location := teststore.Cassandra(t)
	s := &metered{Store: teststore.Open(t, location)}
	instances := []ledger{newLedger(t, s, nil), newLedger(t, teststore.Open(t, location), nil)}
	const slide, step = 10 * time.Minute, 5 * time.Hour
	var end time.Time
	for i := range 10_000 {
		end = dayN(30).Add(time.Duration(i) * slide)
		l := instances[i/20%2]
		if l.fetch(end.Add(-30*day), end, every(step, end.Add(-30*day), end)); i%20 == 19 {
			testrig.Check(t, l.cache.Flush(l.ctx))
		}
	}
	all := every(step, epoch, end)
	_, got := s.cost(instances[0], epoch, end, len(all))
	once := &metered{Store: memstore.New()}
	single := newLedger(t, once, nil)
	single.fetch(epoch, end, all)
	if _, want := once.cost(single, epoch, end, len(all)); got > want*3/2 {
		t.Errorf("%d bytes, against %d for one fetch", got, want)
	}

	// The server sends its warning with the result, and this reads every tombstone.
	u := testrig.Must(url.Parse(location))
	session := testrig.Must(gocql.NewCluster(strings.Split(u.Host, ",")...).CreateSession())
	defer session.Close()
	rows := session.Query(fmt.Sprintf(`SELECT "row" FROM %q.history`, strings.TrimPrefix(u.Path, "/"))).Iter()
	if rows.NumRows() == 0 || len(rows.Warnings()) > 0 {
		t.Errorf("%d rows, and warnings %q", rows.NumRows(), rows.Warnings())
	}
	testrig.Check(t, rows.Close())
}
