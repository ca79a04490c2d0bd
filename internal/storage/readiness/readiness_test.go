package readiness_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/readiness"
)

// A keyAt returns the parts of the key of a call, from its time since the first.
type keyAt func(since time.Duration) map[string]string

// report sends calls to a sampler. A call is a hit if its key came before, or if the cache is warm.
func report(perSecond int, length time.Duration, warm bool, key keyAt) readiness.Report {
	start := cell.TimeOf(time.Now())
	s, stored := readiness.NewSampler(start), map[[2]string]cell.Time{}
	s.ShareBudget(256, 1)
	for since := time.Duration(0); since < length; since += time.Second / time.Duration(perSecond) {
		now, parts := start.Add(since), key(since)
		id := [2]string{parts["date"], parts["id"]}
		at, hit := stored[id]
		if !hit && warm {
			at, hit = start.Add(-time.Hour), true
		}
		s.Turn(now)
		if sample := s.Pick(now); sample != nil {
			sample.SetParts(parts)
			s.Record(sample, at, hit)
		}
		stored[id] = now
	}
	return s.Report(start.Add(length))
}

func TestAPartThatRepeatsOnlyForAMomentIsNoReadiness(t *testing.T) {
	for _, c := range []struct {
		perSecond       int
		changes, length time.Duration
	}{
		{25, time.Second, 4 * time.Second},
		{25, time.Second, 5 * time.Minute},
		{2000, time.Second, 30 * time.Second},
		{5, time.Minute, 5 * time.Minute},
	} {
		r := report(c.perSecond, c.length, false, func(since time.Duration) map[string]string {
			return map[string]string{"id": "object", "date": since.Truncate(c.changes).String()}
		})
		if r.Share != 0 || !slices.Equal(r.UniqueParts, []string{"date"}) {
			t.Errorf("%+v: got %+v", c, r)
		}
	}
}

func TestKeysThatComeBackAreReadyHoweverManyAndHot(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, keys := range []int{1, 10, 300, 1_000_000} {
		for _, length := range []time.Duration{3 * time.Second, 20 * time.Second} {
			r := report(2000, length, keys > 300, func(time.Duration) map[string]string {
				return map[string]string{"id": fmt.Sprint(rng.IntN(keys))}
			})
			if r.Share < 0.8 || r.UniqueParts != nil {
				t.Errorf("%d keys for %v: got %+v", keys, length, r)
			}
		}
	}
}

func TestAPartThatNeverRepeatsIsNamed(t *testing.T) {
	r := report(100, time.Minute, false, func(since time.Duration) map[string]string {
		return map[string]string{"id": since.String(), "date": "today"}
	})
	if r.Share != 0 || !slices.Equal(r.UniqueParts, []string{"id"}) {
		t.Errorf("got %+v", r)
	}
}
