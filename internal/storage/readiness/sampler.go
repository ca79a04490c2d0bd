// Package readiness estimates, from a sample of calls, what share of them a stored
// answer could have served, for one instance and for the fleet.
package readiness

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

const (
	period     = 10 * time.Second
	sampleLife = 5 * time.Minute
	maxSamples = 4096
	// minSamples is the least that a method gets of a period's samples, and the
	// least from which a part of the key is judged.
	minSamples = 16
)

var seed = maphash.MakeSeed()

// A Sample is one call chosen to be checked.
type Sample struct {
	At     cell.Time // when the call began
	weight float64
	hit    bool
	age    time.Duration
	parts  map[string]uint64
}

// SetParts notes the parts of the call's key, by name. It keeps only their hashes.
func (s *Sample) SetParts(parts map[string]string) {
	s.parts = make(map[string]uint64, len(parts))
	for name, value := range parts {
		s.parts[name] = maphash.String(seed, value)
	}
}

// A Sampler picks the nth call of a period with chance budget/n, and weights it
// by the inverse. That is unbiased for any traffic, and costs about the budget
// when traffic is steady and its logarithm more in a burst.
type Sampler struct {
	calls, previous, budget atomic.Int64

	mu      sync.Mutex // guards the rest
	samples []Sample
	started cell.Time
}

// NewSampler returns a sampler that picks nothing until it has a budget.
func NewSampler(now cell.Time) *Sampler { return &Sampler{started: now} }

// ShareBudget gives s its part of the samples that several methods share in a period.
func (s *Sampler) ShareBudget(samples, methods int) {
	s.budget.Store(int64(max(samples/methods, min(samples, minSamples), 0)))
}

// Turn starts a new period if it is time, and reports whether the old one had calls.
func (s *Sampler) Turn(now cell.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.started) < period {
		return false
	}
	s.started = now
	s.previous.Store(s.calls.Swap(0))
	return s.previous.Load() > 0
}

// Pick counts a call, and returns nil for most.
func (s *Sampler) Pick(now cell.Time) *Sample {
	n, budget := max(s.calls.Add(1), s.previous.Load()), s.budget.Load()
	if rand.Int64N(n) >= budget {
		return nil
	}
	return &Sample{weight: max(1, float64(n)/float64(budget)), At: now}
}

// Record finishes a sample. If it is a hit, the stored answer is from answeredAt.
func (s *Sampler) Record(sample *Sample, answeredAt cell.Time, hit bool) {
	sample.hit = hit
	if hit {
		sample.age = max(0, sample.At.Sub(answeredAt))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) == maxSamples {
		s.samples = thin(recent(s.samples, sample.At))
	}
	s.samples = append(s.samples, *sample)
}

// recent drops the samples that are too old, in place.
func recent(samples []Sample, now cell.Time) []Sample {
	return slices.DeleteFunc(samples, func(s Sample) bool { return now.Sub(s.At) > sampleLife })
}

// thin makes room without bias: of each run of light samples it keeps one, chosen
// by weight, to stand for them all. Dropping the oldest instead would make a busy
// instance report on less time, and so on less traffic, than a quiet one.
func thin(samples []Sample) []Sample {
	const target = maxSamples * 3 / 4
	if len(samples) <= target {
		return samples
	}
	var total float64
	for _, s := range samples {
		total += s.weight
	}
	kept, run := samples[:0], Sample{}
	for _, s := range samples {
		weight := run.weight + s.weight
		if rand.Float64()*weight < s.weight {
			run = s
		}
		if run.weight = weight; weight >= total/target {
			kept, run = append(kept, run), Sample{}
		}
	}
	if run.weight > 0 {
		kept = append(kept, run)
	}
	clear(samples[len(kept):])
	return kept
}
