package classify

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
)

// maxErrors bounds a walk, since nothing stops an error from wrapping itself.
const maxErrors = 1000

type walker struct {
	budget     int
	operations int // the AWS operations that wrap the current error
}

// withText walks err, and reads its text if no type settles the matter.
func (w *walker) withText(err error) evidence {
	e := w.walk(err)
	// The Error method of an error that wraps itself might never return.
	if err == nil || e.weight != byDefault || w.budget < 0 {
		return e
	}
	said := readText(guarded(err.Error))
	if !said.found() || e.found() && said.Outcome == Outage {
		return e
	}
	said.RetryAfter = e.RetryAfter
	return said.as(byText)
}

//nolint:errorlint // this is the unwrapping
func (w *walker) walk(err error) evidence {
	w.budget--
	if err == nil || w.budget < 0 {
		return evidence{}
	}
	s := shapeOf(reflect.TypeOf(err))
	own := guarded(func() evidence { return examine(err, s) })

	// The AWS SDK fetches credentials by an operation inside the one that needs them.
	forCredentials := s.tokenClient || s.awsOperation && w.operations > 0
	if s.awsOperation {
		w.operations++
		defer func() { w.operations-- }()
	}
	inner := w.causes(err, s)

	if m, ok := err.(*Mark); ok && m != nil && m.Outcome != Unknown {
		wait := cmp.Or(max(m.RetryAfter, 0), inner.RetryAfter)
		return evidence{Finding{m.Outcome, inner.Kind, true, m.Outcome == Gone, wait}, byCause}
	}
	if inner.Marked {
		return inner
	}
	if _, ok := err.(*url.Error); ok && !own.found() && inner.Kind == "" {
		// The request got no status. What is missing or denied here is a
		// certificate, a token or a proxy's consent, not the resource.
		return network
	}
	e := weigh(own, inner)
	if forCredentials {
		e = e.ofCredentials()
	}
	e.RetryAfter = cmp.Or(own.RetryAfter, inner.RetryAfter)
	return e
}

// weigh decides between an error and its cause.
func weigh(own, inner evidence) evidence {
	switch {
	case own.weight == byCause:
		return own
	case inner.weight == byCause && inner.found():
		return inner
	case !own.found() && own.weight == byDefault:
		return inner
	case !inner.found():
		return own
	case !own.found(), own.weight == byDefault && inner.weight > byText:
		return inner
	case inner.weight == byName && own.refuses() && (!own.Forbidden || inner.Outcome != Gone):
		return inner
	}
	return own
}

// severalCauses is the type of fmt.Errorf("%w: %w"), which describes one failure.
var severalCauses = reflect.TypeOf(fmt.Errorf("%w%w", &Mark{}, &Mark{}))

// causes returns the strongest evidence among the errors that err wraps.
func (w *walker) causes(err error, s *shape) evidence {
	var one error
	list := guarded(func() (list []error) {
		list, one = unwrap(err, s)
		return list
	})
	if list == nil {
		return w.walk(one)
	}
	var best evidence
	for _, cause := range list {
		var e evidence
		if reflect.TypeOf(err) == severalCauses {
			e = w.walk(cause)
		} else {
			e = w.withText(cause) // each is a failure of its own, with its own text
		}
		wait := max(best.RetryAfter, e.RetryAfter)
		if rank(e) > rank(best) || rank(e) == rank(best) && e.weight > best.weight {
			best = e
		}
		best.RetryAfter = wait
	}
	return best
}

//nolint:errorlint // this is the unwrapping
func unwrap(err error, s *shape) (list []error, one error) {
	switch e := err.(type) {
	case interface{ WrappedErrors() []error }: // go-multierror, whose Unwrap hides them
		return e.WrappedErrors(), nil
	case interface{ Unwrap() error }:
		return nil, e.Unwrap()
	case interface{ Unwrap() []error }:
		return e.Unwrap(), nil
	case interface{ Errors() []error }: // a Kubernetes aggregate
		return e.Errors(), nil
	case interface{ OrigErr() error }: // AWS, version 1
		return nil, e.OrigErr()
	case interface{ Cause() error }:
		return nil, e.Cause()
	}
	if s.attempts.exists() { // go-kit's lb.RetryError
		v := reflect.ValueOf(err)
		attempts, _ := valueOf[[]error](s.attempts.read(v))
		final, _ := valueOf[error](s.final.read(v))
		return append([]error{final}, attempts...), nil
	}
	return nil, nil
}

// rank orders joined errors; the highest decides. A mark beats the unmarked, but
// one attempt's mark must not serve what another attempt was forbidden.
func rank(e evidence) int {
	order := [...]int{Outage: 1, Throttled: 2, Rejected: 3, Gone: 4}
	switch {
	case e.Marked && e.refuses():
		return 20 + order[e.Outcome]
	case e.Forbidden:
		return 20
	case e.Marked:
		return 10 + order[min(e.Outcome, Throttled)]
	}
	return order[e.Outcome]
}

// guarded returns the zero value if f panics, as the methods of a nil pointer or
// of a half-filled SDK error do.
func guarded[T any](f func() T) T {
	defer func() { _ = recover() }()
	return f()
}
