package readiness

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// A Check asks the store what a sampled call would have been served.
type Check func(context.Context) Finding

// A Finding is the result of a [Check].
type Finding struct {
	Hit bool
	At  cell.Time // of the stored answer
	// Newer means that the stored answer is from a call that began no earlier than the sampled one.
	Newer bool
}

// Report is the share of recent calls that a stored answer could have served.
type Report struct {
	Samples     int           `json:"samples"`
	Calls       float64       `json:"calls"` // that the samples stand for
	Share       float64       `json:"share"`
	MedianAge   time.Duration `json:"median_age_ns"`
	P95Age      time.Duration `json:"p95_age_ns"`
	UniqueParts []string      `json:"unique_parts,omitempty"`
}

// Report sums up the samples of the last few minutes.
func (s *Sampler) Report(now cell.Time) Report {
	s.mu.Lock()
	samples := slices.Clone(s.samples)
	s.mu.Unlock()
	samples = recent(samples, now)
	if len(samples) == 0 {
		return Report{}
	}
	unique, fleeting := judgeParts(samples)

	r := Report{Samples: len(samples)}
	var hits float64
	for i := range samples {
		s := &samples[i]
		// An outage soon outlasts a value that repeats only for a moment.
		s.hit = s.hit && !slices.ContainsFunc(fleeting, s.has)
		r.Calls += s.weight
		if s.hit {
			hits += s.weight
		}
	}
	r.Share = hits / r.Calls
	if r.Share < 0.5 {
		r.UniqueParts = slices.Sorted(slices.Values(append(unique, fleeting...)))
	}

	samples = slices.DeleteFunc(samples, func(s Sample) bool { return !s.hit })
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.age, b.age) })
	var below float64
	for _, s := range samples {
		if below < 0.5*hits {
			r.MedianAge = s.age
		}
		if below < 0.95*hits {
			r.P95Age = s.age
		}
		below += s.weight
	}
	return r
}

func (s *Sample) has(part string) bool {
	_, ok := s.parts[part]
	return ok
}
