package endpoint

import (
	"errors"
	"reflect"
	"sync"

	kit "github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/ratelimit"
	"github.com/go-kit/kit/sd/lb"

	"github.com/lastgood/lastgood/middleware"
)

// verdict is what go-kit's conventions add to the classifiers' view of a call.
type verdict struct {
	shown     error              // the error to classify; nil for a good response
	otherwise middleware.Outcome // if no classifier recognises it
	plain     bool               // they add nothing
}

func judge(response any, err error) verdict {
	v := verdict{shown: err, otherwise: middleware.OutcomeOutage, plain: err != nil}
	if err == nil {
		// A response carries business errors, which are real answers.
		v.shown, v.otherwise = failureIn(response), middleware.OutcomeRejected
	}
	if retried, attempt := decisive(v.shown); retried {
		v.shown, v.plain = attempt, false
	}
	switch {
	case errors.Is(v.shown, ratelimit.ErrLimited):
		v.otherwise, v.plain = middleware.OutcomeThrottled, false
	case errors.Is(v.shown, lb.ErrNoEndpoints):
		v.otherwise = middleware.OutcomeOutage
	}
	return v
}

// decisive returns the attempt that speaks for a retry: the last, unless the
// backend refused an earlier one. lb.Retry retries even a 403, and a replica that
// is down must not turn that into a fallback.
func decisive(err error) (retried bool, attempt error) {
	retry, ok := errors.AsType[lb.RetryError](err) // it has no Unwrap
	if !ok || retry.Final == nil {
		return false, err
	}
	_, attempt = decisive(retry.Final)
	for _, earlier := range retry.RawErrors {
		_, earlier = decisive(earlier)
		if refusalRank[middleware.Classify(earlier)] > refusalRank[middleware.Classify(attempt)] {
			attempt = earlier
		}
	}
	return true, attempt
}

// refusalRank puts the outcomes that forbid a fallback above the rest.
var refusalRank = map[middleware.Outcome]int{middleware.OutcomeRejected: 1, middleware.OutcomeGone: 2}

// failureIn returns the error that a response carries, if any.
func failureIn(response any) error {
	value := reflect.ValueOf(response)
	if value = reflect.Indirect(value); !value.IsValid() {
		return nil // nil, or a nil pointer whose Failed might panic
	}
	if failer, ok := response.(kit.Failer); ok {
		if err := failer.Failed(); err != nil {
			return err
		}
	}
	if value.Kind() != reflect.Struct {
		return nil
	}
	for _, index := range errorFields(reflect.TypeOf(response), value.Type()) {
		field, err := value.FieldByIndexErr(index)
		if err != nil || field.IsZero() { // an error means a nil embedded pointer
			continue
		}
		if err, ok := reflect.TypeAssert[error](field); ok {
			return err
		}
		return errors.New(field.String())
	}
	return nil
}

var errorFieldsByType sync.Map // of a response's reflect.Type to [][]int

// errorFields finds the exported fields that hold an error. An error does not
// survive JSON, so go-kit services often send its text in a field called Err
// or Error; that counts too, unless the response speaks for itself as a Failer.
func errorFields(response, fields reflect.Type) [][]int {
	if found, ok := errorFieldsByType.Load(response); ok {
		return found.([][]int)
	}
	isFailer := response.Implements(reflect.TypeFor[kit.Failer]())
	var found [][]int
	for _, f := range reflect.VisibleFields(fields) {
		isText := f.Type.Kind() == reflect.String && (f.Name == "Err" || f.Name == "Error")
		if f.IsExported() && (f.Type.Implements(reflect.TypeFor[error]()) || isText && !isFailer) {
			found = append(found, f.Index)
		}
	}
	errorFieldsByType.Store(response, found)
	return found
}
