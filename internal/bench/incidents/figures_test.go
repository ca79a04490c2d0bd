package incidents

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type calls []*call

func (cs calls) where(keep func(*call) bool) calls {
	var kept calls
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// between returns the ordinary traffic that began in a period.
func (cs calls) between(from, until time.Duration) calls {
	return cs.where(func(c *call) bool { return !c.scripted && period{from, until}.has(c.start) })
}

func isStored(c *call) bool     { return c.stored }
func isNew(c *call) bool        { return !c.stored }
func isScripted(c *call) bool   { return c.scripted }
func isAnswered(c *call) bool   { return c.answered }
func isAnswerable(c *call) bool { return c.answerable }
func isFresh(c *call) bool      { return c.fresh }
func isReached(c *call) bool    { return c.reached }

// share is the percentage of the calls that match. Of no calls it is NaN.
func (cs calls) share(match func(*call) bool) figure {
	return figure{value: 100 * float64(len(cs.where(match))) / float64(len(cs)), unit: "%"}
}

func (cs calls) count(match func(*call) bool) figure {
	return figure{value: float64(len(cs.where(match)))}
}

func (cs calls) latency(quantile float64) figure {
	if len(cs) == 0 {
		return figure{value: math.NaN(), unit: " s"}
	}
	took := make([]time.Duration, len(cs))
	for i, c := range cs {
		took[i] = c.took
	}
	slices.Sort(took)
	return figure{value: took[int(math.Ceil(quantile*float64(len(took))))-1].Seconds(), unit: " s"}
}

// A figure is one measure of a run, with the range in which it meets its goal.
type figure struct {
	name, unit string
	value      float64
	goal       float64
	least      bool // the goal is a floor, not a ceiling
	unlisted   bool // checked, but not shown in the published table
}

func (f figure) atLeast(name string, goal float64) figure {
	f.name, f.goal, f.least = name, goal, true
	return f
}

func (f figure) atMost(name string, goal float64) figure {
	f.name, f.goal = name, goal
	return f
}

func (f figure) aside() figure {
	f.unlisted = true
	return f
}

func (f figure) missed() bool { return f.least && f.value < f.goal || !f.least && f.value > f.goal }

// format rounds a share down, so that 100% means every call.
func (f figure) format(v float64) string {
	switch f.unit {
	case "%":
		v = math.Floor(v*10+1e-9) / 10
	case " s":
		v = math.Round(v*1000) / 1000
		if v >= 0.1 {
			v = math.Round(v*100) / 100
		}
	default:
		v = math.Round(v)
	}
	return strconv.FormatFloat(v, 'f', -1, 64) + f.unit
}

func (f figure) String() string {
	sign := "≤"
	if f.least {
		sign = "≥"
	}
	return fmt.Sprintf("%s %s (%s %s)", f.name, f.format(f.value), sign, f.format(f.goal))
}

// recovery is how long after an outage a circuit may still be open.
const recovery = 30 * time.Second

// harmed returns the calls that failed although a plain client would have had them answered.
func (sc *scenario) harmed(cs calls) calls {
	return cs.where(func(c *call) bool {
		excused := slices.ContainsFunc(sc.down, func(p period) bool {
			return period{p.from, p.until + recovery + sc.lag()}.has(c.start)
		})
		return c.answerable && !c.answered && !excused
	})
}

// measure returns the scenario's figures, and those of the standing rules.
func (sc *scenario) measure(cs calls) []figure {
	wrong := func(c *call) bool {
		if c.err != nil {
			return false
		}
		source := cs[c.answer.Call]
		return c.answer.Key != c.key || source.key != c.key || !source.good
	}
	return append(sc.figures(cs),
		figure{value: float64(len(sc.harmed(cs)))}.atMost("harmed", 0).aside(),
		cs.count(wrong).atMost("wrong", 0).aside())
}

// judge prints the figures of a run, and fails the test if lastgood missed a goal.
func judge(t *testing.T, sc *scenario, st stack, cs calls) {
	t.Helper()
	var all, missed []string
	for _, f := range sc.measure(cs) {
		// A setting with no new keys, or no stored ones, leaves some figures with nothing to measure.
		if math.IsNaN(f.value) && sc.newShare != standard.newShare {
			continue
		}
		all = append(all, f.String())
		if f.missed() || math.IsNaN(f.value) {
			missed = append(missed, f.String())
		}
	}
	t.Logf("%s: %s", t.Name(), strings.Join(all, "; "))
	if !st.lastgood || len(missed) == 0 {
		return
	}
	if harmed := sc.harmed(cs); len(harmed) > 0 {
		c := harmed[0]
		missed = append(missed, fmt.Sprintf("first harmed at %v, after %v (stored %t, reached %t): %v",
			c.start.Round(time.Millisecond), c.took.Round(time.Millisecond), c.stored, c.reached, c.err))
	}
	t.Errorf("MISSED %s: %s", t.Name(), strings.Join(missed, "; "))
}
