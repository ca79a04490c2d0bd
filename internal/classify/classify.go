// Package classify says what a backend's error or HTTP status means for a stored
// answer. It reads the codes that common clients put in their errors, without
// importing any of them.
//
// walk.go weighs the errors of a chain or a list against each other, examine.go
// reads one of them, shape.go finds where its type keeps a code, status.go and
// database.go give the codes their meaning, and text.go reads what has no code.
package classify

import (
	"cmp"
	"strconv"
	"time"
)

// Outcome is the meaning of one backend call.
type Outcome uint8

// The outcomes.
const (
	Unknown   Outcome = iota // nothing was recognised
	Good                     // an answer
	Outage                   // the backend is down, slow or broken
	Throttled                // the backend is up, but asks for fewer calls
	Gone                     // the resource does not exist, or is forbidden
	Rejected                 // any other real answer
)

var outcomeNames = [...]string{"unknown", "good", "outage", "throttled", "gone", "rejected"}

// String returns the outcome's name in lower case.
func (o Outcome) String() string {
	if int(o) < len(outcomeNames) {
		return outcomeNames[o]
	}
	return "Outcome(" + strconv.Itoa(int(o)) + ")"
}

// The kinds of failure that [Kind] returns.
const (
	KindTimeout = "timeout"
	KindNetwork = "network"
	KindServer  = "server" // the backend answered with a failure status
	KindUnknown = "error"
)

// Finding is all that an error says about a call.
type Finding struct {
	Outcome Outcome // Unknown if nothing is recognised
	Kind    string  // one of the Kind constants; never empty for an error
	Marked  bool    // a [Mark] set the outcome
	// Forbidden is true if the outcome is Gone because access was refused, not
	// merely because nothing was found. It is true for a Gone mark too.
	Forbidden  bool
	RetryAfter time.Duration // the wait that the backend asked for, or 0
}

// Inspect classifies err. The outcome is Good only for nil.
//
// A [Mark] decides first, then an error's type or code, and last its text. In a
// chain of wrapped errors, a network error anywhere decides, and otherwise the
// outermost status. Among joined errors, such as the attempts of a retry, a real
// answer beats an outage: what the backend has called forbidden or missing must
// not be served.
func Inspect(err error) Finding {
	if err == nil {
		return Finding{Outcome: Good}
	}
	w := walker{budget: maxErrors}
	f := w.withText(err).Finding
	f.Kind = cmp.Or(f.Kind, KindUnknown)
	return f
}

// Error returns the outcome that [Inspect] finds.
func Error(err error) Outcome { return Inspect(err).Outcome }

// Kind labels a failure in one word that says nothing about the request.
func Kind(err error) string { return cmp.Or(Inspect(err).Kind, KindUnknown) }

// evidence is a finding, and how it weighs against the errors around it.
type evidence struct {
	Finding
	weight weight
}

type weight uint8

const (
	// byDefault is a code that says no more than "it failed", so the text may say more.
	byDefault weight = iota
	byText
	byType
	// byName is a service's own error code, which explains a 4xx status around it.
	byName
	// byCause overrules the status of any error that wraps it.
	byCause
)

// What a code can mean.
var (
	outage    = evidence{Finding{Outcome: Outage, Kind: KindServer}, byType}
	throttled = evidence{Finding{Outcome: Throttled, Kind: KindServer}, byType}
	missing   = evidence{Finding{Outcome: Gone, Kind: KindServer}, byType}
	forbidden = evidence{Finding{Outcome: Gone, Kind: KindServer, Forbidden: true}, byType}
	rejected  = evidence{Finding{Outcome: Rejected, Kind: KindServer}, byType}
	timeout   = evidence{Finding{Outcome: Outage, Kind: KindTimeout}, byCause}
	network   = evidence{Finding{Outcome: Outage, Kind: KindNetwork}, byCause}

	// unexplained is the code under which a server sends any plain error of its handler.
	unexplained = outage.as(byDefault)
	// noRow has no Kind, since the client made it up and no server sent it.
	noRow = evidence{Finding{Outcome: Gone}, byType}
	// local is a failure in this process, such as a missing file. Whatever its
	// text says, it is not about the resource.
	local = evidence{weight: byType}
	// badLogin is a credential that was turned down. It may be the caller's, so
	// nothing is served, and it may be the service's, so nothing is deleted.
	badLogin = rejected
)

func (e evidence) as(w weight) evidence {
	e.weight = w
	return e
}

func (e evidence) found() bool { return e.Outcome != Unknown }

func (e evidence) refuses() bool { return e.Outcome == Gone || e.Outcome == Rejected }

// ofCredentials reinterprets a failure to fetch a credential, such as a token.
// The resource was never asked for, so it cannot be gone.
func (e evidence) ofCredentials() evidence {
	switch {
	case e.Forbidden:
		e = badLogin
	case e.Outcome == Gone:
		e = outage
	}
	return e.as(byCause)
}
