// Package classify says what a backend's error or HTTP status means for a stored
// answer. It reads the status that common clients put in their errors, without
// importing any of them.
package classify

import (
	"cmp"
	"context"
	"database/sql"
	"io"
	"io/fs"
	"net"
	"net/url"
	"strconv"
	"syscall"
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

// Error classifies err. It returns Good only for nil, and Unknown if it
// recognises nothing.
//
// In a chain of wrapped errors, a network error anywhere decides, and otherwise
// the outermost status. Among joined errors, such as the attempts of a retry, a
// real answer beats an outage: what the backend has called forbidden or missing
// must not be served.
func Error(err error) Outcome {
	if err == nil {
		return Good
	}
	return inspect(err).outcome
}

// Kind labels a failure in one word that says nothing about the request.
func Kind(err error) string {
	if kind := inspect(err).kind; kind != "" {
		return kind
	}
	return KindUnknown
}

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

// Inspect reads err as [Error] does, and returns the details too.
func Inspect(err error) Finding {
	if err == nil {
		return Finding{Outcome: Good}
	}
	f := inspect(err)
	return Finding{f.outcome, cmp.Or(f.kind, KindUnknown), f.marked, f.forbidden, f.retryAfter}
}

type finding struct {
	outcome           Outcome
	kind              string
	marked, forbidden bool
	retryAfter        time.Duration
	// firm marks a cause that overrules the status of the errors that wrap it.
	firm bool
}

// maxErrors bounds a walk, since nothing stops an error from wrapping itself.
const maxErrors = 1000

func inspect(err error) finding {
	budget := maxErrors
	return walk(err, &budget)
}

// joinRank orders the outcomes of joined errors; the highest decides.
var joinRank = [...]int{Outage: 1, Throttled: 2, Rejected: 3, Gone: 4}

func (f finding) rank() int {
	rank := 2 * joinRank[f.outcome]
	if f.forbidden {
		rank++
	}
	if f.marked {
		rank += 2 * len(joinRank)
	}
	return rank
}

func walk(err error, budget *int) finding {
	if *budget--; err == nil || *budget < 0 {
		return finding{}
	}
	own := guarded(func() finding { return examine(err) })
	var inner finding
	for _, cause := range guarded(func() []error { return causes(err) }) {
		if f := walk(cause, budget); f.rank() > inner.rank() {
			inner = f
		}
	}
	if m, ok := err.(*Mark); ok && m != nil && m.Outcome != Unknown { //nolint:errorlint // walk does the unwrapping
		return finding{
			outcome: m.Outcome, kind: inner.kind, marked: true, forbidden: m.Outcome == Gone,
			retryAfter: cmp.Or(max(m.RetryAfter, 0), inner.retryAfter),
		}
	}
	if inner.marked {
		return inner
	}
	if own.firm {
		return own
	}
	if _, ok := err.(*url.Error); ok && inner.kind == "" { //nolint:errorlint // walk does the unwrapping
		// The request got no status. A file that is missing here is a certificate
		// or a token, not the resource.
		return finding{outcome: Outage, kind: KindNetwork, firm: true}
	}
	if inner.firm || own.outcome == Unknown {
		return inner
	}
	return own
}

// guarded returns the zero value if f panics, as the methods of a nil pointer or
// of a half-filled SDK error do.
func guarded[T any](f func() T) T {
	defer func() { _ = recover() }()
	return f()
}

func causes(err error) []error {
	switch e := err.(type) { //nolint:errorlint // this is the unwrapping
	case interface{ Unwrap() error }:
		return []error{e.Unwrap()}
	case interface{ Unwrap() []error }:
		return e.Unwrap()
	}
	return nil
}

// examine looks at err alone, not at what it wraps.
//
//nolint:errorlint // walk does the unwrapping
func examine(err error) finding {
	if t, ok := err.(interface{ Timeout() bool }); ok && t.Timeout() || is(err, context.DeadlineExceeded) {
		return finding{outcome: Outage, kind: KindTimeout, firm: true}
	}
	switch err.(type) {
	case *net.OpError, *net.DNSError:
		return finding{outcome: Outage, kind: KindNetwork, firm: true}
	}
	switch err {
	case net.ErrClosed, syscall.ECONNREFUSED, syscall.ECONNRESET, syscall.ECONNABORTED,
		syscall.EPIPE, syscall.EHOSTUNREACH, syscall.ENETUNREACH:
		return finding{outcome: Outage, kind: KindNetwork, firm: true}
	case io.ErrUnexpectedEOF:
		// Not firm: a 404 whose body would not parse is still a 404.
		return finding{outcome: Outage, kind: KindNetwork}
	}
	if c, ok := err.(interface{ ErrorCode() string }); ok && awsThrottled(c.ErrorCode()) {
		return finding{outcome: Throttled, kind: KindServer, firm: true}
	}
	if outcome, forbidden := carriedStatus(err); outcome != Unknown {
		return finding{outcome: outcome, kind: KindServer, forbidden: forbidden}
	}
	if is(err, sql.ErrNoRows) || is(err, fs.ErrNotExist) {
		return finding{outcome: Gone}
	}
	return finding{}
}

// is is errors.Is without the unwrapping.
func is(err, target error) bool {
	m, ok := err.(interface{ Is(error) bool })
	return err == target || ok && m.Is(target) //nolint:errorlint // walk does the unwrapping
}
