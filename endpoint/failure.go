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

// classified returns the error that the classifiers should see, which is nil for a
// good response, and what go-kit's conventions make of it if they recognise nothing.
func classified(response any, err error) (shown error, otherwise middleware.Outcome) { //nolint:revive,staticcheck // shown is no failure of ours
	shown = err
	if err == nil {
		shown = failureIn(response)
	}
	if shown == nil {
		return nil, middleware.OutcomeUnknown
	}
	last := shown
	if retry, ok := errors.AsType[lb.RetryError](shown); ok { // it has no Unwrap
		last = retry.Final
	}
	switch {
	case errors.Is(last, ratelimit.ErrLimited):
		otherwise = middleware.OutcomeThrottled
	case errors.Is(last, lb.ErrNoEndpoints):
		otherwise = middleware.OutcomeOutage
	case err == nil:
		otherwise = middleware.OutcomeRejected // a response carries business errors
	}
	return shown, otherwise
}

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
