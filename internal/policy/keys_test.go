package policy

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestAKeyIsBrokenOnlyWhileOthersAreAnswered(t *testing.T) {
	var b BrokenKeys
	for range 100 {
		if b.Failed(1, 0) {
			t.Fatal("broken, though nothing else was answered")
		}
	}
	for i := 2; i <= brokenStrikes; i++ {
		b.Answered(2, 0)
		if got := b.Failed(1, 0); got != (i == brokenStrikes) {
			t.Fatalf("strike %d: broken is %t", i, got)
		}
	}
	if b.Failed(2, 0); b.Failed(1, 0) {
		t.Error("broken in an outage of every key")
	}
	b.Answered(1, 0)
	if b.Failed(1, 0) {
		t.Error("broken after it was answered")
	}
}

func TestRandomFailuresBreakAlmostNoKey(t *testing.T) {
	for _, keys := range []uint64{3, 50, 2000} {
		var b BrokenKeys
		random, broken := rand.New(rand.NewPCG(keys, 0)), 0
		for i := range 50_000 {
			key, now := random.Uint64N(keys), time.Duration(i)*10*ms
			if random.Float64() > 0.55 {
				b.Answered(key, now)
			} else if b.Failed(key, now) {
				broken++
			}
		}
		if broken > 0 {
			t.Errorf("%d keys: %d calls were denied a fallback", keys, broken)
		}
	}
}

func TestHoldsAreCappedAndPerClient(t *testing.T) {
	var h Holds
	h.Add(1, time.Hour, 0)
	h.Add(2, time.Second, 0)
	if !h.Has(1, maxHold-1) || h.Has(2, time.Second) || h.Has(3, 0) || h.Any(maxHold) {
		t.Errorf("holds: %v", h.until)
	}
}
