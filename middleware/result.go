package middleware

import (
	"time"

	"github.com/lastgood/lastgood/breaker"
)

// Result says where a call's answer came from.
type Result struct {
	Origin Origin
	Reason Reason
	Tier   Tier          // of a fallback
	State  breaker.State // when the call began, with the method's mode applied

	// Age is the time since the backend gave a fallback, or its oldest part. For
	// an answer from the backend it is zero, unless that was built from fallbacks.
	Age time.Duration

	// Cause is the error that a fallback stands in for. It is nil for a Reversed hit.
	Cause error
}

// Origin is who answered a call.
type Origin uint8

// The origins.
const (
	// None means that nobody did: the backend failed and nothing could be served,
	// or the caller gave up.
	None Origin = iota
	// Backend includes its refusals, such as "not found".
	Backend
	// Fallback is a stored answer.
	Fallback
)

// String returns "none", "backend" or "fallback".
func (o Origin) String() string { return name(o, "none", "backend", "fallback") }

// Reason is why a call did not get a good answer from the backend.
type Reason uint8

// The reasons. A good answer has the zero Reason.
const (
	ReasonOutage    Reason = iota + 1 // the backend failed
	ReasonTimeout                     // it did not answer in time
	ReasonThrottled                   // it asked for fewer calls
	ReasonOpen                        // the circuit is open, so it was not asked
	ReasonSlow                        // the soft timeout passed
	ReasonReversed                    // the store was read first, and had the answer
	ReasonGone                        // it said "not found" or "forbidden"
	ReasonRejected                    // it refused in another way
	ReasonCanceled                    // the caller gave up
)

// String returns the reason's name in lower case, such as "timeout", or "" for none.
func (r Reason) String() string {
	return name(r, "", "outage", "timeout", "throttled", "open", "slow", "reversed", "gone", "rejected", "canceled")
}

// Tier is where a fallback was found.
type Tier uint8

// The tiers. A call with no fallback has the zero Tier.
const (
	TierMemory Tier = iota + 1 // the LRU tier or the write queue
	TierStore
)

// String returns "memory", "store", or "" for none.
func (t Tier) String() string { return name(t, "", "memory", "store") }

func name[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "invalid"
}
