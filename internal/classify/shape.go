package classify

import (
	"net/http"
	"reflect"
	"strings"
	"sync"
)

// carriedStatus classifies the status that err itself carries.
//
//nolint:errorlint // walk does the unwrapping
func carriedStatus(err error) (_ Outcome, forbidden bool) {
	v := reflect.ValueOf(err)
	s := shapeOf(v.Type())

	var code int
	switch e := err.(type) {
	case interface{ StatusCode() int }:
		code = e.StatusCode()
	case interface{ HTTPStatusCode() int }:
		code = e.HTTPStatusCode()
	case interface{ SQLState() string }:
		return sqlState(e.SQLState()), e.SQLState() == "42501"
	default:
		if s.grpcCode != nil {
			return grpcStatus(s.grpcCode(v)), s.grpcCode(v) == grpcPermissionDenied
		}
		for _, read := range s.httpCodes {
			if code = read(v); code != 0 {
				break
			}
		}
	}

	var header http.Header
	if h, ok := err.(interface{ Headers() http.Header }); ok {
		header = h.Headers()
	} else if f := field(v, s.header); f.IsValid() {
		header = f.Interface().(http.Header)
	}
	switch outcome := Status(code, header); {
	case outcome == Good:
		// The call failed after its status line, on a cut or malformed body.
		return Unknown, false
	case code == http.StatusForbidden && s.rateLimit:
		return Throttled, false
	default:
		return outcome, outcome == Gone && Forbids(code)
	}
}

// shape says where an error type keeps its status, for the types that an
// interface cannot describe without importing their SDK.
type shape struct {
	grpcCode  func(reflect.Value) int
	httpCodes []func(reflect.Value) int
	header    []int // index of Response.Header
	// rateLimit marks types like go-github's RateLimitError, whose made-up 403
	// has no headers when the client refuses a call by itself.
	rateLimit bool
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	s := &shape{rateLimit: strings.Contains(deref(t).Name(), "RateLimit")}
	if status, ok := t.MethodByName("GRPCStatus"); ok && isGetter(status) {
		if code, ok := status.Type.Out(0).MethodByName("Code"); ok && isGetter(code) && isInteger(code.Type.Out(0)) {
			s.grpcCode = func(v reflect.Value) int { return integer(call(code, call(status, v))) }
		}
	}
	if status, ok := t.MethodByName("Status"); ok && isGetter(status) {
		if index, ft := fieldPath(status.Type.Out(0), "Code"); isInteger(ft) {
			s.httpCodes = append(s.httpCodes, func(v reflect.Value) int { return integer(field(call(status, v), index)) })
		}
	}
	for _, path := range [][]string{{"StatusCode"}, {"HTTPStatusCode"}, {"Response", "StatusCode"}} {
		if index, ft := fieldPath(t, path...); isInteger(ft) {
			s.httpCodes = append(s.httpCodes, func(v reflect.Value) int { return integer(field(v, index)) })
		}
	}
	if index, ft := fieldPath(t, "Response", "Header"); ft == reflect.TypeFor[http.Header]() {
		s.header = index
	}
	shapes.Store(t, s)
	return s
}

// fieldPath finds a nested field. The type is nil if there is none.
func fieldPath(t reflect.Type, names ...string) ([]int, reflect.Type) {
	var index []int
	for _, name := range names {
		if t = deref(t); t.Kind() != reflect.Struct {
			return nil, nil
		}
		f, ok := t.FieldByName(name)
		if !ok {
			return nil, nil
		}
		index, t = append(index, f.Index...), f.Type
	}
	return index, t
}

// field follows index, and returns the zero Value at a nil pointer.
func field(v reflect.Value, index []int) reflect.Value {
	if v = reflect.Indirect(v); index == nil || !v.IsValid() {
		return reflect.Value{}
	}
	f, _ := v.FieldByIndexErr(index)
	return f
}

func deref(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

func isGetter(m reflect.Method) bool {
	return m.Func.IsValid() && m.Type.NumIn() == 1 && m.Type.NumOut() == 1
}

func call(getter reflect.Method, receiver reflect.Value) reflect.Value {
	return getter.Func.Call([]reflect.Value{receiver})[0]
}

func isInteger(t reflect.Type) bool {
	return t != nil && t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64
}

func integer(v reflect.Value) int {
	switch {
	case v.CanInt():
		return int(v.Int())
	case v.CanUint():
		return int(v.Uint())
	}
	return 0
}
