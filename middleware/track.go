package middleware

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// A Tracker notes the fallbacks served under a context. It is safe for
// concurrent use.
type Tracker struct {
	outer context.Context
	last  atomic.Pointer[tracked]
}

// FallbackInfo describes one fallback.
type FallbackInfo struct {
	Method string
	Age    time.Duration // when it was served
	// Reason is zero if the backend answered, but from fallbacks of its own.
	Reason Reason
	// Through is how far an interval's fallback reaches; see [IntervalResult].
	Through time.Time
}

// maxTracked bounds the list of a tracker that lives as long as a batch job.
const maxTracked = 1024

// tracked is one entry of a tracker's list, with the sums of those up to it.
type tracked struct {
	FallbackInfo
	earlier *tracked
	count   int
	oldest  time.Duration
}

type trackerKey struct{}

// Track returns a context under which every wrapped call, through any adapter,
// reports to the tracker. Trackers nest.
func Track(ctx context.Context) (context.Context, *Tracker) {
	t := &Tracker{outer: ctx}
	return context.WithValue(ctx, trackerKey{}, t), t
}

// FellBack reports whether any call was given a stored answer.
func (t *Tracker) FellBack() bool { return t.last.Load() != nil }

// Age returns the age of the oldest stored answer, as it was when served.
func (t *Tracker) Age() time.Duration {
	if last := t.last.Load(); last != nil {
		return last.oldest
	}
	return 0
}

// Fallbacks returns each fallback, in order. Of more than 1,024 it has the first
// ones and the last.
func (t *Tracker) Fallbacks() []FallbackInfo {
	var all []FallbackInfo
	for e := t.last.Load(); e != nil; e = e.earlier {
		all = append(all, e.FallbackInfo)
	}
	slices.Reverse(all)
	return all
}

func (t *Tracker) add(info *FallbackInfo) {
	for {
		last := t.last.Load()
		e := &tracked{FallbackInfo: *info, count: 1, oldest: info.Age}
		if last != nil {
			e.earlier, e.count, e.oldest = last, last.count+1, max(last.oldest, info.Age)
		}
		if e.count > maxTracked {
			e.earlier = last.earlier
		}
		if t.last.CompareAndSwap(last, e) {
			return
		}
	}
}

func noteFallback(ctx context.Context, info *FallbackInfo) {
	for {
		t, ok := ctx.Value(trackerKey{}).(*Tracker)
		if !ok {
			return
		}
		t.add(info)
		ctx = t.outer
	}
}
