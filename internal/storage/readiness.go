package storage

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	samplePeriod = 10 * time.Second
	sampleLife   = 5 * time.Minute
	maxSamples   = 4096
	maxProbes    = 2048
	// minSamples is the least that a method gets of a period's samples, and the
	// least from which a part of the key is called unique.
	minSamples = 16
)

// Readiness is the share of recent calls that a stored answer could have served.
type Readiness struct {
	Samples     int           `json:"samples"`
	Calls       float64       `json:"calls"` // that the samples stand for
	Share       float64       `json:"share"`
	MedianAge   time.Duration `json:"median_age_ns"`
	P95Age      time.Duration `json:"p95_age_ns"`
	UniqueParts []string      `json:"unique_parts,omitempty"`
}

// A Sample is one call chosen to be checked.
type Sample struct {
	weight float64
	at     int64
	hit    bool
	age    time.Duration
	parts  map[string]uint64
}

// sampler picks the nth call of a period with chance budget/n, and weights it
// by the inverse. That is unbiased for any traffic, and costs about the budget
// when traffic is steady and its logarithm more in a burst.
type sampler struct {
	calls, previous atomic.Int64
	budget          *atomic.Int64

	mu      sync.Mutex
	samples []Sample
	started int64
	warned  bool
}

// turn starts a new period if it is time, and reports whether the old one had calls.
func (s *sampler) turn(now int64) bool {
	if now-s.started < samplePeriod.Microseconds() {
		return false
	}
	s.started = now
	s.previous.Store(s.calls.Swap(0))
	return s.previous.Load() > 0
}

// Sample returns nil for most calls.
func (t *Table) Sample(now Time) *Sample {
	s := &t.sampler
	n, budget := max(s.calls.Add(1), s.previous.Load()), s.budget.Load()
	if rand.Int64N(n) >= budget {
		return nil
	}
	return &Sample{weight: max(1, float64(n)/float64(budget)), at: int64(now)}
}

// CheckSample finishes the sample of a call for a, which is nil if the call has
// no key. parts are those of the key, by name.
func (t *Table) CheckSample(s *Sample, parts map[string]string, a *Address) {
	if a == nil {
		t.Probe(s, nil, nil, func(context.Context) (Time, bool) { return 0, false })
		return
	}
	address := *a
	t.Probe(s, parts, a, func(ctx context.Context) (Time, bool) { return t.Stored(ctx, address) })
}

// Probe finishes a sample before the call's own answer can reach the store.
// parts are those of the key, by name. If memory has the answer for a, that
// settles it; otherwise the writer runs read before its next batch. a may be nil.
func (t *Table) Probe(s *Sample, parts map[string]string, a *Address, read func(context.Context) (at Time, ok bool)) {
	v := t.v
	s.parts = make(map[string]uint64, len(parts))
	for name, value := range parts {
		s.parts[name] = maphash.String(v.queue.seed, value)
	}
	var l local
	v.mu.Lock()
	if a != nil {
		v.lookup(a, &l)
	}
	// Past its grace, an entry in memory is served only if the store answers.
	known := v.inGrace(&l, s.at)
	if !known && len(v.probes) < maxProbes {
		v.probes = append(v.probes, func(ctx context.Context) {
			at, ok := read(ctx)
			t.record(s, at, ok)
		})
		v.mu.Unlock()
		signal(v.queue.wake)
		return
	}
	v.mu.Unlock()
	t.record(s, l.At, known && t.WouldServe(l.Stamp, l.At, Time(s.at)))
}

// Stored is a read for [Table.Probe]: it asks the store alone and keeps nothing.
func (t *Table) Stored(ctx context.Context, a Address) (at Time, ok bool) {
	f := &flight{address: a}
	t.v.mu.Lock()
	t.v.lookup(&a, &f.before)
	t.v.mu.Unlock()
	f.before = local{deleted: f.before.deleted}
	if _, err := t.compare(ctx, []*flight{f}); err != nil || f.result.Stamp == 0 {
		return 0, false
	}
	return f.result.At, t.WouldServe(f.result.Stamp, f.result.At, t.v.Now())
}

type probeKey struct{}

func (v *Storage) runProbes(probes []func(context.Context)) {
	if len(probes) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithValue(v.ctx, probeKey{}, true), v.ReadTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(concurrency)
	for _, probe := range probes {
		group.Go(func() error {
			return guard(func() error {
				probe(ctx)
				return nil
			})
		})
	}
	if err := group.Wait(); err != nil {
		v.Logger.Error("lastgood: a readiness sample failed", "cause", err)
	}
}

func (t *Table) record(sample *Sample, at Time, hit bool) {
	sample.hit, sample.age = hit && t.MigrationErr() == nil, micros(max(0, sample.at-int64(at)))
	s := &t.sampler
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.samples) == maxSamples {
		s.samples = thin(recent(s.samples, sample.at))
	}
	s.samples = append(s.samples, *sample)
}

// recent drops the samples that are too old, in place.
func recent(samples []Sample, now int64) []Sample {
	return slices.DeleteFunc(samples, func(s Sample) bool { return now-s.at > sampleLife.Microseconds() })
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

// Readiness sums up the samples of the last few minutes.
func (t *Table) Readiness(now Time) Readiness {
	t.sampler.mu.Lock()
	samples := slices.Clone(t.sampler.samples)
	t.sampler.mu.Unlock()
	samples = recent(samples, int64(now))

	r := Readiness{Samples: len(samples)}
	var hits float64
	for _, s := range samples {
		r.Calls += s.weight
		if s.hit {
			hits += s.weight
		}
	}
	if r.Samples == 0 {
		return r
	}
	if r.Share = hits / r.Calls; r.Share < 0.5 {
		r.UniqueParts = uniqueParts(samples)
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

// uniqueParts names the parts of the key that most samples have and almost none repeats.
func uniqueParts(samples []Sample) (names []string) {
	values := map[string][]uint64{}
	for _, s := range samples {
		for name, sum := range s.parts {
			values[name] = append(values[name], sum)
		}
	}
	for name, sums := range values {
		n := len(sums)
		slices.Sort(sums)
		if n >= max(minSamples, len(samples)/2) && len(slices.Compact(sums))*100 >= n*98 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (t *Table) warnUnique(now int64) {
	if t.sampler.warned {
		return
	}
	if r := t.Readiness(Time(now)); len(r.UniqueParts) > 0 {
		t.sampler.warned = true
		t.v.Logger.Warn("lastgood: few calls could be answered in an outage, and these parts of the key never repeat; unless the cache is still filling, leave out those that do not change the answer",
			"method", t.Name, "share", r.Share, "parts", r.UniqueParts)
	}
}

func (t *Table) publishReadiness(ctx context.Context, now int64) error {
	r := t.Readiness(Time(now))
	if r.Samples == 0 {
		return nil
	}
	return t.v.putRecord(ctx, partitionReadiness+t.Schema.Table, fmt.Sprintf("%x", t.v.instance), r, sampleLife)
}

// FleetReadiness averages, by traffic, what the instances last published for a
// table, and says how many they are.
func (v *Storage) FleetReadiness(ctx context.Context, table string) (sum Readiness, instances int, err error) {
	all, err := records[Readiness](ctx, v, partitionReadiness+table, "")
	var hits, median, p95 float64
	for _, r := range all {
		h := r.Share * r.Calls
		hits, median, p95 = hits+h, median+h*float64(r.MedianAge), p95+h*float64(r.P95Age)
		sum.Samples, sum.Calls = sum.Samples+r.Samples, sum.Calls+r.Calls
		sum.UniqueParts = append(sum.UniqueParts, r.UniqueParts...)
	}
	if hits > 0 {
		sum.Share, sum.MedianAge, sum.P95Age = hits/sum.Calls, time.Duration(median/hits), time.Duration(p95/hits)
	}
	slices.Sort(sum.UniqueParts)
	sum.UniqueParts = slices.Compact(sum.UniqueParts)
	return sum, len(all), err
}
