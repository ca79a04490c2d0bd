package policy

import (
	"math"
	"time"
)

const (
	minLimit = 1.0 / 16
	maxLimit = 1 << 20
	maxPause = 3 * time.Second

	// rampStart is how many calls are let in at once after a circuit closes. It
	// doubles every second, and also grows with each quick answer.
	rampStart = 8
	// slowRun is the most slow calls in a row that it takes to lower the limit. A
	// heavy tail makes single ones.
	slowRun = 8
)

// limit is how many calls that have a stored answer may be at the backend at
// once. It falls by a factor and grows by degrees, as TCP's window does. Below
// one, it is one call at a time with a pause after each.
type limit struct {
	value    float64
	inFlight int
	resumeAt time.Duration

	slowInRow int
	lowered   time.Duration

	ramping   bool
	rampSince time.Duration
}

func (l *limit) take(u *Usual, now time.Duration) bool {
	if l.ramping {
		l.value = min(maxLimit, max(l.value, rampStart*math.Exp2((now-l.rampSince).Seconds()/u.stretch(time.Second).Seconds())))
	}
	if l.inFlight >= max(1, int(l.value)) || l.value < 1 && now < l.resumeAt {
		return false
	}
	l.inFlight++
	return true
}

func (l *limit) release(u *Usual, now time.Duration) {
	l.inFlight--
	if l.value < 1 {
		l.resumeAt = now + min(scale(u.Slow, 1/l.value-1), maxPause)
	}
}

// inTime raises the limit: boldly if the answer shows no queue at the backend.
func (l *limit) inTime(took time.Duration, u *Usual) {
	l.slowInRow = 0
	quick := took <= u.quick()
	switch {
	case quick && l.value < 1:
		l.value = min(1, 8*l.value)
	case quick:
		// A backend whose answers take seconds gives few chances to grow. A large limit
		// only doubles in each round, or it would overshoot by a long queue.
		l.value += min(1+2*u.Median.Seconds(), 4, max(1, 256/l.value))
	default:
		l.value += min(l.value, 1) / 8
	}
	l.value = min(l.value, maxLimit)
}

// slow notes a slow call, and reports whether that lowered the limit.
func (l *limit) slow(began, now time.Duration) bool {
	if began < l.lowered {
		return false // it was let in under a higher limit, which is dealt with
	}
	l.slowInRow++
	inUse := min(l.value, float64(max(l.inFlight, 1)))
	if float64(l.slowInRow) < min(l.value, slowRun) {
		return false
	}
	l.value, l.lowered, l.slowInRow, l.ramping = max(minLimit, 0.6*inUse), now, 0, false
	return true
}
