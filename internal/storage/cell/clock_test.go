package cell

import (
	"testing"
	"time"
)

// followFor polls as a cache does, with the wall clock off by step from the
// start, and returns how far ahead of the wall clock ours ends up.
func followFor(t *testing.T, step, length time.Duration) time.Duration {
	t.Helper()
	const poll = 3 * time.Second
	c := NewClock()
	var ours, wall Time
	var stamp Stamp
	for since := poll; since <= length; since += poll {
		wall = TimeOf(c.start.Add(since + step))
		c.follow(wall, since)
		last := ours
		if ours = Time(c.offset.Load()).Add(since); last != 0 && ours.Sub(last) < poll*98/100 {
			t.Fatalf("after %v the clock gained only %v in %v", since, ours.Sub(last), poll)
		}
		// A call just before a poll must not beat one just after it.
		next := c.advance(0, Stamp(ours))
		if next <= stamp {
			t.Fatalf("after %v stamp %d follows %d", since, next, stamp)
		}
		stamp = c.advance(0, Stamp(ours.Add(poll)))
	}
	return ours.Sub(wall)
}

func TestTheClockRunsSlowInsteadOfSteppingBack(t *testing.T) {
	if ahead := followFor(t, -time.Minute, time.Minute); ahead < 59*time.Second {
		t.Errorf("a minute after the step the clock is %v ahead, want nearly a minute", ahead)
	}
	if ahead := followFor(t, -time.Minute, 2*time.Hour); ahead != 0 {
		t.Errorf("two hours after the step the clock is still %v ahead", ahead)
	}
}

func TestTheClockStepsForwardAtOnce(t *testing.T) {
	if ahead := followFor(t, time.Hour, 3*time.Second); ahead != 0 {
		t.Errorf("the clock is %v ahead", ahead)
	}
}
