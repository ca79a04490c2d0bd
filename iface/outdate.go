package iface

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	storeWait  = 100 * time.Millisecond // how long a write waits for its deletes
	storePause = time.Second            // how long no write waits, after one has waited in vain
)

// An Outdater deletes the answers that writes have made out of date. The zero
// value is ready, and it is safe for concurrent use.
type Outdater struct {
	pausedUntil atomic.Pointer[time.Time] // no write waits for the store before then
	quietUntil  atomic.Pointer[time.Time] // nothing is logged before then
}

// Outdate runs each forget, which calls a method's Forget or ForgetUser. Defer
// it in a write: one that failed or timed out may still have been applied.
//
// The answers are hidden in this process when it returns. It waits up to 100 ms
// for the store to have the deletes, and past that they land in the background,
// so a store that is down neither fails the write nor holds it up.
func (o *Outdater) Outdate(ctx context.Context, forgets ...func(context.Context) error) {
	wait := storeWait
	if isAhead(o.pausedUntil.Load()) {
		wait = 0
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var err error
	for _, forget := range forgets {
		err = errors.Join(err, forget(limited))
	}
	switch {
	case err == nil:
		return
	case limited.Err() == nil:
		// The store refused, or the write had no user to delete for.
		if !isAhead(o.quietUntil.Load()) {
			o.quietUntil.Store(new(time.Now().Add(time.Minute)))
			slog.WarnContext(ctx, "lastgood: a write could not delete the answers that it outdates", "error", err)
		}
	case wait > 0 && ctx.Err() == nil:
		o.pausedUntil.Store(new(time.Now().Add(storePause)))
	}
}

func isAhead(t *time.Time) bool { return t != nil && time.Now().Before(*t) }
