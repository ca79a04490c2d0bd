package endpoint

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	kit "github.com/go-kit/kit/endpoint"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/classify"
	"github.com/lastgood/lastgood/middleware"
)

var errWrongType = errors.New("lastgood: the response is not of the method's type")

// Middleware returns a middleware that saves the next endpoint's responses in
// method, and serves them when it fails. [middleware.Track] shows whether it did.
//
// K and V must be the exact types of the request and the response: *T for an
// endpoint that returns *T. A call with any other type is passed through, logged
// once, and counted in the method's Stats. A nil request does for a K of struct{}.
func Middleware[K, V any](method *middleware.Method[K, V]) kit.Middleware {
	if method == nil {
		return refuse(errors.New("lastgood: endpoint.Middleware was given a nil method; check the error from middleware.NewMethod"))
	}
	keyType := reflect.TypeFor[K]()
	mismatch := func(what string, got any, want reflect.Type) {
		method.Adapter().Skip("wrong_"+what+"_type", fmt.Sprintf(
			"the endpoint's %s is a %T but the method was made for %v; give NewMethod the exact type, pointer or not", what, got, want))
	}
	return func(next kit.Endpoint) kit.Endpoint {
		return func(ctx context.Context, request any) (any, error) {
			key, ok := request.(K)
			if !ok && (request != nil || keyType.Size() > 0) {
				mismatch("request", request, keyType)
				return next(ctx, request)
			}

			// The backend may outlive Do, after a soft timeout, so its response may be
			// read only once it is known to be there.
			var last struct {
				response any
				failed   bool
				there    atomic.Bool
			}
			value, res, err := method.Do(ctx, key, func(ctx context.Context, _ K) (V, error) {
				response, err := next(ctx, request)
				last.response, last.failed = response, err != nil
				last.there.Store(true)
				value, ok := response.(V)
				v := judge(response, err)
				switch {
				case err != nil:
					if v.plain {
						return value, err
					}
				case v.shown != nil:
					err = &unsaved{response, v.shown}
				case !ok:
					// It is still the backend's latest word, so it outdates the stored
					// answer, whose type the caller may not even expect.
					mismatch("response", response, reflect.TypeFor[V]())
					v.shown, err = middleware.Gone(errWrongType), &unsaved{response, errWrongType}
				default:
					return value, nil
				}
				return value, &adapter.Hint{Err: err, Show: v.shown, Otherwise: classify.Outcome(v.otherwise)}
			})

			if err == nil && res.Origin == middleware.Fallback {
				return value, nil
			}
			if u, ok := err.(*unsaved); ok { //nolint:errorlint // the engine returns it as it is
				return u.response, nil
			}
			// A call that its caller gave up on may have had a good response since.
			if last.there.Load() && (err == nil || last.failed) {
				return last.response, err
			}
			return nil, err
		}
	}
}

// unsaved carries a response through the engine as an error, so that it is not
// stored. Unless a fallback takes its place, the caller gets the response.
type unsaved struct {
	response any
	cause    error
}

func (u *unsaved) Error() string { return u.cause.Error() }
func (u *unsaved) Unwrap() error { return u.cause }

// refuse fails every call, since a kit.Middleware has no other way to report a mistake.
func refuse(err error) kit.Middleware {
	return func(kit.Endpoint) kit.Endpoint {
		return func(context.Context, any) (any, error) { return nil, err }
	}
}
