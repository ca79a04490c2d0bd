package middleware

import (
	"context"
	"sync/atomic"
	"time"
)

// A Tracker notes the fallbacks served under a context. It is safe for
// concurrent use.
type Tracker struct {
	outer  context.Context
	oldest atomic.Int64 // the greatest age plus one, so that zero means none
}

type trackerKey struct{}

// Track returns a context under which every wrapped call, through any adapter,
// reports to the tracker. Trackers nest.
func Track(ctx context.Context) (context.Context, *Tracker) {
	t := &Tracker{outer: ctx}
	return context.WithValue(ctx, trackerKey{}, t), t
}

// FellBack reports whether any call was given a stored answer.
func (t *Tracker) FellBack() bool { return t.oldest.Load() > 0 }

// Age returns the age of the oldest stored answer, as it was when served.
func (t *Tracker) Age() time.Duration { return time.Duration(max(0, t.oldest.Load()-1)) }

func noteFallback(ctx context.Context, age time.Duration) {
	for {
		t, ok := ctx.Value(trackerKey{}).(*Tracker)
		if !ok {
			return
		}
		for old := t.oldest.Load(); old <= int64(age) && !t.oldest.CompareAndSwap(old, int64(age)+1); {
			old = t.oldest.Load()
		}
		ctx = t.outer
	}
}
