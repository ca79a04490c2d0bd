package storage

import (
	"testing"
	"time"
)

// followFor polls as the vault does, with the wall clock off by step from the
// start, and returns how far ahead of the wall clock ours ends up.
func followFor(t *testing.T, step, length time.Duration) time.Duration {
	t.Helper()
	const poll = 3 * time.Second
	var c clock
	c.init()
	var ours, wall, stamp int64
	for since := poll; since <= length; since += poll {
		wall = c.start.Add(since + step).UnixMicro()
		c.follow(wall, since)
		last := ours
		if ours = c.offset.Load() + since.Microseconds(); last != 0 && micros(ours-last) < poll*98/100 {
			t.Fatalf("after %v the clock gained only %v in %v", since, micros(ours-last), poll)
		}
		// A call just before a poll must not beat one just after it.
		next := c.advance(0, ours)
		if next <= stamp {
			t.Fatalf("after %v stamp %d follows %d", since, next, stamp)
		}
		stamp = c.advance(0, ours+poll.Microseconds())
	}
	return micros(ours - wall)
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
