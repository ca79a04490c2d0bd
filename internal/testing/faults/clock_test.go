package faults

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

type userKey struct{}

var perUser = middleware.PerUser(func(ctx context.Context) string { return ctx.Value(userKey{}).(string) })

// histories is a per-user interval method with one item, a version, for each user and key.
type histories struct {
	*service
	method *middleware.Interval[string, int]
}

var itemTime = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *service) histories() histories {
	return histories{s, testrig.Must(middleware.NewInterval[string](s.cache, "histories", perUser, func(int) time.Time { return itemTime }, nil))}
}

// ask saves a version, or for 0 returns the stored one.
func (h histories) ask(user, key string, version int) int {
	ctx := context.WithValue(h.Context(), userKey{}, user)
	items, _, _ := h.method.Do(ctx, key, itemTime, itemTime.Add(time.Hour), func(context.Context, string, time.Time, time.Time) ([]int, error) {
		if version == 0 {
			return nil, errBusy
		}
		return []int{version}, nil
	})
	return append(items, 0)[0]
}

// Every bubble starts at the same time, so a second one is a restart after the
// clock was set back. internal/storage tests a step within one process.
func TestAnswersFromBeforeTheClockSteppedBackDoNotOutliveNewerOnes(t *testing.T) {
	const step = 5 * time.Minute
	teststore.Each(t, func(t *testing.T, location string) {
		db := teststore.ForBubbles(t, location)
		opts := middleware.Options{MemoryBytes: 1 << 20}
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(step)
			s := start(t, db, opts)
			for _, key := range []string{"untouched", "replaced", "read and replaced", "gone", "forgotten"} {
				s.save(key, 1, 10)
			}
			h := s.histories()
			h.ask("ann", "replaced", 1)
			h.ask("ann", "forgotten", 1)
			h.ask("erased", "a", 1)
			testrig.Check(t, s.cache.Close())
		})
		synctest.Test(t, func(t *testing.T) {
			s := start(t, db, opts)
			h := s.histories()
			s.want("read and replaced", 0) // its age is unknown
			s.save("read and replaced", 2, 10)
			s.save("replaced", 2, 10)
			s.save("new", 2, 10)
			s.gone("gone")
			h.ask("ann", "replaced", 2)
			testrig.Check(t, errors.Join(
				s.records.Forget(t.Context(), "forgotten"),
				h.method.Forget(context.WithValue(t.Context(), userKey{}, "ann"), "forgotten"),
				s.cache.EraseUser(t.Context(), "erased"),
				s.cache.Close(),
			))
			wantWords(t, s.log, "check the instances' clocks", "ahead=5m0s")

			time.Sleep(2 * step)
			s = start(t, db, middleware.Options{})
			h = s.histories()
			s.want("untouched", 1)
			s.want("new", 2)
			for _, key := range []string{"replaced", "read and replaced", "gone", "forgotten"} {
				s.want(key, 0)
				s.save(key, 3, 10)
				s.flush()
				s.want(key, 3)
			}
			if got := [...]int{h.ask("ann", "replaced", 0), h.ask("ann", "forgotten", 0), h.ask("erased", "a", 0)}; got != [...]int{2, 0, 0} {
				t.Errorf("the replaced, forgotten and erased histories have versions %v", got)
			}
		})
	})
}
