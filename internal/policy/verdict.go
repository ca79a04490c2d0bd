package policy

import "github.com/lastgood/lastgood/internal/classify"

// Reason is why a call did not get a good answer. Package middleware describes each.
type Reason uint8

// The reasons.
const (
	ReasonOutage Reason = iota + 1
	ReasonTimeout
	ReasonThrottled
	ReasonOpen
	ReasonSlow
	ReasonReversed
	ReasonGone
	ReasonRejected
	ReasonCanceled
	ReasonShed
	ReasonFalseSuccess
	ReasonFalseNotFound

	Reasons = iota + 1 // how many there are, with the zero Reason
)

// Ending is what ended a backend call's context before the call returned.
type Ending uint8

// The endings.
const (
	NotEnded    Ending = iota
	Canceled           // the caller gave up
	Haste              // the caller's deadline, which was too near for a healthy backend
	Timeout            // a deadline or timeout that a healthy backend would have met
	Shed               // the backend is behind, and there is a stored answer
	SoftTimeout        // the soft timeout, of a call that cannot go on in the background
)

// Effect is what a call does to the stored answer.
type Effect uint8

// The effects.
const (
	Replace Effect = iota
	Keep
	Remove    // this variant or range
	RemoveAll // every variant or range of the resource
)

// Health is what a call tells the breaker.
type Health uint8

// The values of Health.
const (
	Ignore Health = iota
	Success
	Failure
)

// A Call is the facts about one finished backend call.
type Call struct {
	classify.Finding
	Ending Ending

	// Interrupted means that the error is the context's own. A client may wrap
	// that in a status, which is then no word of the backend's.
	Interrupted bool
	// Inconclusive means that despite a timeout the backend may be slow rather than
	// down, as when a call that began earlier is still waiting.
	Inconclusive bool
	// KeyBroken means that this key keeps failing while others are answered.
	KeyBroken bool

	Effect   Effect // of a good answer, by the adapter's word
	Disguise Reason // of an outage that looked like an answer
}

// A Verdict is what follows from a call.
type Verdict struct {
	Reason   Reason
	Answered bool // the backend answered, perhaps with a refusal
	FallBack bool // a stored answer may stand in
	Health   Health
	Effect   Effect
	Kind     string // of a Failure
}

// Judge is the one rule by which the engine and the standalone breakers read a call.
func Judge(c *Call) Verdict {
	// Clients word a cut-off call in many ways, so the ending overrules the error,
	// unless that is plainly the backend's answer.
	answered := c.Outcome == classify.Good || c.Outcome == classify.Gone ||
		c.Outcome == classify.Rejected && (c.Marked || !c.Interrupted)
	if c.Ending != NotEnded && !answered {
		return judgeEnding(c)
	}

	switch {
	case c.Outcome == classify.Good:
		return Verdict{Answered: true, Health: Success, Effect: c.Effect}
	case c.Outcome == classify.Gone && c.Forbidden:
		return Verdict{Reason: ReasonGone, Answered: true, Health: Success, Effect: RemoveAll}
	case c.Outcome == classify.Gone:
		return Verdict{Reason: ReasonGone, Answered: true, Health: Success, Effect: Remove}
	case c.Outcome == classify.Rejected:
		return Verdict{Reason: ReasonRejected, Answered: true, Health: Success, Effect: Keep}
	case c.Outcome == classify.Throttled:
		return Verdict{Reason: ReasonThrottled, FallBack: true, Effect: Keep}
	case c.Outcome == classify.Unknown && c.KeyBroken:
		return Verdict{Reason: ReasonRejected, Answered: true, Effect: Keep}
	}
	v := Verdict{Reason: ReasonOutage, FallBack: true, Health: Failure, Effect: Keep, Kind: c.Kind}
	if c.Disguise != 0 {
		v.Reason = c.Disguise
	}
	if v.Kind == "" {
		v.Kind = classify.KindUnknown
	}
	return v
}

func judgeEnding(c *Call) Verdict {
	switch c.Ending {
	case Canceled:
		return Verdict{Reason: ReasonCanceled, Effect: Keep}
	case Haste:
		// The backend may have been about to say "forbidden".
		return Verdict{Reason: ReasonTimeout, Effect: Keep}
	case Shed:
		return Verdict{Reason: ReasonShed, FallBack: true, Effect: Keep}
	case SoftTimeout:
		return Verdict{Reason: ReasonSlow, FallBack: true, Effect: Keep}
	}
	v := Verdict{Reason: ReasonTimeout, FallBack: true, Effect: Keep}
	if !c.Inconclusive {
		v.Health, v.Kind = Failure, classify.KindTimeout
	}
	return v
}

// A Permit is a breaker's leave to make one call.
type Permit interface {
	Success()
	Failure(kind string)
	Ignore()
}

// Report gives the verdict to the breaker that issued permit.
func Report[P Permit](permit P, v *Verdict) {
	switch v.Health {
	case Success:
		permit.Success()
	case Failure:
		permit.Failure(v.Kind)
	default:
		permit.Ignore()
	}
}
