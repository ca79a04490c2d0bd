package traces

import (
	"cmp"
	"slices"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"
)

// grid divides the time of the calls into steps of a round length.
type grid struct {
	origin, step int64
	steps        int
}

func newGrid(first, last int64) grid {
	const maxSteps = 120
	round := []time.Duration{
		time.Millisecond, 10 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
		time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour,
	}
	step := ((last-first)/maxSteps/int64(day) + 1) * int64(day)
	if i := slices.IndexFunc(round, func(d time.Duration) bool { return (last-first)/int64(d) < maxSteps }); i >= 0 {
		step = int64(round[i])
	}
	origin := first - first%step
	return grid{origin, step, int((last-origin)/step) + 1}
}

// tally sums up one method's calls, which it must be given in order of time.
type tally struct {
	Method
	grid    grid
	gap     time.Duration
	ages    distribution
	latency [len(outcomes)]distribution

	outage      *Outage // the latest; a further failure may still extend it
	lastFailure int64
	since       Counts // the calls after lastFailure
}

func newTally(name label, grid grid, gap time.Duration) *tally {
	t := &tally{grid: grid, gap: gap, Method: Method{
		Service: name.service, Name: name.name, Timeline: make([]Step, grid.steps),
		Reasons: map[string]map[string]int64{}, Tiers: map[string]int64{}, Latency: map[string]*Summary{},
	}}
	for i := range t.Timeline {
		t.Timeline[i].Start = instant(grid.origin + int64(i)*grid.step)
	}
	return t
}

func (t *tally) visit(r record) {
	step := &t.Timeline[(r.start-t.grid.origin)/t.grid.step]
	step.add(r.outcome)
	t.add(r.outcome)
	t.latency[r.outcome].add(time.Duration(r.duration).Seconds())
	if r.reason != 0 {
		origin := outcomes[r.outcome]
		if t.Reasons[origin] == nil {
			t.Reasons[origin] = map[string]int64{}
		}
		t.Reasons[origin][reasons[r.reason]]++
	}
	if r.outcome == fromFallback && r.tier != 0 {
		t.Tiers[tiers[r.tier]]++
	}
	if r.age >= 0 {
		t.ages.add(r.age)
		if step.Age == nil {
			step.Age = &Range{r.age, r.age}
		}
		step.Age.Min, step.Age.Max = min(step.Age.Min, r.age), max(step.Age.Max, r.age)
	}
	t.trackOutage(r)
}

// trackOutage ends an outage only on evidence: a real answer from the backend.
// Silence, cancelled calls and Reversed hits say nothing about its health.
func (t *tally) trackOutage(r record) {
	if !r.failed() {
		t.since.add(r.outcome)
		if r.outcome == fromBackend && t.outage != nil && t.outage.Ended == nil {
			t.outage.Ended = new(instant(r.start))
		}
		return
	}
	if t.outage != nil && t.outage.Ended != nil && time.Duration(r.start-t.lastFailure) > t.gap {
		t.endOutage()
	}
	if t.outage == nil {
		t.outage, t.since = &Outage{Began: instant(r.start), Reasons: map[string]int64{}}, Counts{}
	}
	t.outage.merge(t.since)
	t.outage.add(r.outcome)
	t.outage.Reasons[cmp.Or(reasons[r.reason], "other")]++
	t.outage.Ended, t.outage.LastFailure = nil, instant(r.start)
	t.lastFailure, t.since = r.start, Counts{}
}

func (t *tally) endOutage() {
	t.OutageCount++
	t.Outages = keepFirst(t.Outages, *t.outage, maxOutages, largestFirst)
	t.outage = nil
}

func earliestFirst(a, b Outage) int { return a.Began.Compare(b.Began) }

func largestFirst(a, b Outage) int {
	return cmp.Or(cmp.Compare(b.Fallback+b.Unanswered, a.Fallback+a.Unanswered), earliestFirst(a, b))
}

func (t *tally) finish() Method {
	if t.outage != nil {
		t.endOutage()
	}
	slices.SortFunc(t.Outages, earliestFirst)
	t.FallbackShare = float64(t.Fallback) / float64(t.Calls)
	t.Age = t.ages.summary()
	for o, d := range t.latency {
		if s := d.summary(); s != nil {
			t.Latency[outcomes[o]] = s
		}
	}
	return t.Method
}

// distribution gives quantiles to within 1% in constant memory. Its errors are
// for an empty sketch or a value out of range, and neither can happen here.
type distribution struct {
	sketch *ddsketch.DDSketchWithExactSummaryStatistics
}

func (d *distribution) add(seconds float64) {
	if d.sketch == nil {
		d.sketch, _ = ddsketch.NewDefaultDDSketchWithExactSummaryStatistics(0.01)
	}
	_ = d.sketch.Add(seconds)
}

func (d distribution) summary() *Summary {
	if d.sketch == nil {
		return nil
	}
	s := &Summary{}
	s.Min, _ = d.sketch.GetMinValue()
	s.Max, _ = d.sketch.GetMaxValue()
	// The nearest rank: left alone, the sketch rounds down, and the p99 of two calls would be the faster.
	quantile := func(percent int) float64 {
		n := int(d.sketch.GetCount())
		rank := (n*percent + 99) / 100
		if rank == n {
			return s.Max
		}
		v, _ := d.sketch.GetValueAtQuantile((float64(rank) - 0.5) / float64(n-1))
		return v
	}
	s.P50, s.P95, s.P99 = quantile(50), quantile(95), quantile(99)
	return s
}
