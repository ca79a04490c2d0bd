package middleware

import (
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/policy"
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
	ReasonOutage    = Reason(policy.ReasonOutage)    // the backend failed
	ReasonTimeout   = Reason(policy.ReasonTimeout)   // it did not answer in time
	ReasonThrottled = Reason(policy.ReasonThrottled) // it asked for fewer calls
	ReasonOpen      = Reason(policy.ReasonOpen)      // the circuit is open, so it was not asked
	ReasonSlow      = Reason(policy.ReasonSlow)      // the soft timeout passed
	ReasonReversed  = Reason(policy.ReasonReversed)  // the store was read first, and had the answer
	ReasonGone      = Reason(policy.ReasonGone)      // the backend said "not found" or "forbidden"
	ReasonRejected  = Reason(policy.ReasonRejected)  // it refused in another way
	ReasonCanceled  = Reason(policy.ReasonCanceled)  // the caller gave up
	ReasonShed      = Reason(policy.ReasonShed)      // the backend is behind, so it was not asked or not waited for

	ReasonFalseSuccess  = Reason(policy.ReasonFalseSuccess)  // its success cannot be the resource, as with a maintenance page
	ReasonFalseNotFound = Reason(policy.ReasonFalseNotFound) // it calls everything missing, as an ingress with no service does
)

// String returns the reason's name in lower case, such as "timeout", or "" for none.
func (r Reason) String() string {
	return name(r, "", "outage", "timeout", "throttled", "open", "slow", "reversed", "gone", "rejected", "canceled",
		"shed", "false_success", "false_not_found")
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
