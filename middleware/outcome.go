package middleware

import (
	"cmp"
	"context"
	"errors"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/classify"
)

// Outcome is what one backend call means.
type Outcome uint8

// The outcomes.
const (
	// OutcomeUnknown leaves the verdict to the default classifier. What that does
	// not recognise either is an outage.
	OutcomeUnknown = Outcome(classify.Unknown)
	// OutcomeGood is an answer, which replaces the stored one.
	OutcomeGood = Outcome(classify.Good)
	// OutcomeOutage is served the stored answer, and counts against the breaker.
	OutcomeOutage = Outcome(classify.Outage)
	// OutcomeThrottled is served the stored answer, and is not counted.
	OutcomeThrottled = Outcome(classify.Throttled)
	// OutcomeGone is "not found" or "forbidden", and deletes the stored answer.
	OutcomeGone = Outcome(classify.Gone)
	// OutcomeRejected is any other refusal, and leaves the stored answer alone.
	OutcomeRejected = Outcome(classify.Rejected)
)

// String returns the outcome's name in lower case, such as "gone".
func (o Outcome) String() string { return classify.Outcome(o).String() }

// ErrBadAnswer is the error for a success that [MethodOptions.Classify] called
// an outage.
var ErrBadAnswer = errors.New("lastgood: the classifier refused the backend's answer")

// Classify is the default classifier. It recognises network errors, marks made
// by [Gone] and [Rejected], and the HTTP, gRPC and SQL statuses that common
// clients put in their errors.
func Classify(err error) Outcome {
	if m, ok := errors.AsType[*mark](err); ok {
		return Outcome(m.outcome)
	}
	return Outcome(classify.Error(err))
}

// Gone marks a backend's error as "not found" or "forbidden", so the stored
// answer is deleted. The caller gets err itself. Gone(nil) is nil.
func Gone(err error) error { return marked(err, classify.Gone) }

// Rejected marks a backend's error as a real answer, such as a failed
// validation, so nothing is served in its place. The caller gets err itself.
// Rejected(nil) is nil.
func Rejected(err error) error { return marked(err, classify.Rejected) }

type mark struct {
	error
	outcome classify.Outcome
}

func (m *mark) Unwrap() error { return m.error }

func marked(err error, outcome classify.Outcome) error {
	if err == nil {
		return nil
	}
	return &mark{err, outcome}
}

// A refusal is an error that an inner method found to be Gone or Rejected. Its
// mark is gone by the time the outer method sees it, which must not take it for
// an outage and serve what was just forbidden.
type refusal struct {
	mark
	earlier *refusal
}

// noteRefusal tells the method whose backend func is running under ctx, if any.
func noteRefusal(ctx context.Context, err error, outcome classify.Outcome) {
	outer, ok := ctx.Value(backendKey{}).(*backendContext)
	if !ok || err == nil {
		return
	}
	r := &refusal{mark{err, outcome}, outer.refusals.Load()}
	for !outer.refusals.CompareAndSwap(r.earlier, r) {
		r.earlier = outer.refusals.Load()
	}
}

// verdict returns the outcome of the refusal that err wraps, if any.
func (r *refusal) verdict(err error) classify.Outcome {
	for ; r != nil; r = r.earlier {
		if errors.Is(err, r.error) {
			return r.outcome
		}
	}
	return classify.Unknown
}

// judge fills in the outcome of a, unless an adapter has, and leaves in a.Err
// what the caller is to get. It reports whether the error was marked by hand.
func judge[V any](a *adapter.Answer[V], custom func(any, error) Outcome, inner *refusal) (byHand bool) {
	if a.Outcome != classify.Unknown {
		return false
	}
	if a.Err == nil && custom == nil {
		a.Outcome = classify.Good
		return false
	}
	shown, otherwise := a.Err, classify.Outage
	if hint, ok := a.Err.(*adapter.Hint); ok { //nolint:errorlint // adapters return it bare
		a.Err, shown, otherwise = hint.Err, hint.Show, cmp.Or(hint.Otherwise, otherwise)
	}
	if m, ok := errors.AsType[*mark](shown); ok {
		if a.Err == error(m) { //nolint:errorlint // a mark deeper down is transparent, and stays
			a.Err = m.error
		}
		a.Outcome = m.outcome
		return true
	}
	if custom != nil {
		a.Outcome = classify.Outcome(custom(a.Value, shown))
	}
	if a.Outcome == classify.Unknown {
		a.Outcome = cmp.Or(inner.verdict(shown), classify.Error(shown), otherwise)
	}
	switch a.Outcome {
	case classify.Good:
		if a.Err != nil {
			a.Outcome = classify.Rejected // a value that came with an error is never saved
		}
	case classify.Gone, classify.Rejected:
	default:
		a.Err = cmp.Or(a.Err, ErrBadAnswer)
	}
	return false
}
