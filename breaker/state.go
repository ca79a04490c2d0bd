package breaker

import (
	"errors"
	"strconv"
	"time"
)

// State is what a [Breaker] does with the next call.
type State uint8

const (
	// Closed admits every call and counts the results.
	Closed State = iota
	// Open refuses every call.
	Open
	// HalfOpen has admitted one probe, and refuses other calls.
	HalfOpen
	// Forced admits every call and never trips. It is set by hand.
	Forced
	// Reversed tells the breaker's user to prefer its stored answers to the
	// backend. Calls are still admitted and refused by the automatic circuit
	// underneath. It is set by hand.
	Reversed
)

var stateNames = [...]string{"closed", "open", "half-open", "forced", "reversed"}

// String returns "closed", "open", "half-open", "forced" or "reversed".
func (s State) String() string {
	if int(s) < len(stateNames) {
		return stateNames[s]
	}
	return "State(" + strconv.Itoa(int(s)) + ")"
}

// Transition is one change of the value that [Breaker.State] returns.
type Transition struct {
	From, To State
	// At is when the change happened.
	At time.Time
	// Manual reports that [Breaker.Set] made the change.
	Manual bool
	// Kind is the kind of the failure that opened the circuit, if To is Open.
	Kind string
	// OpenFor is the wait until the next probe, if the circuit opened by itself.
	OpenFor time.Duration
}

// Kinds of failure that the breaker itself reports.
const (
	// KindSlow means that calls took longer than [Options.SlowCall].
	KindSlow = "slow"
	// KindHeld means that the breaker was set to Open by hand.
	KindHeld = "held"
)

// ErrOpen matches, through [errors.Is], the error for every refused call.
var ErrOpen = errors.New("breaker: circuit is open")

// OpenError is the error for a refused call. Callers share one value, so it
// must not be changed.
type OpenError struct {
	// Kind is what was given to [Permit.Failure] for the call that opened the
	// circuit, or [KindSlow] or [KindHeld]. That call's error is not kept,
	// since it may describe another user's request.
	Kind string
}

// Error names the kind of the last failure.
func (e *OpenError) Error() string {
	switch e.Kind {
	case "":
		return ErrOpen.Error()
	case KindHeld:
		return ErrOpen.Error() + " (set by hand)"
	}
	return ErrOpen.Error() + " (last failure: " + e.Kind + ")"
}

// Unwrap returns [ErrOpen].
func (e *OpenError) Unwrap() error { return ErrOpen }
