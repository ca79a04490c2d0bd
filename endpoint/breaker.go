package endpoint

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	kit "github.com/go-kit/kit/endpoint"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/middleware"
)

// Breaker returns a middleware that guards the next endpoint with b and stores
// nothing, as suits a write. It judges a call as [Middleware] does, so business
// errors and throttling do not trip the circuit. While that is open, calls fail
// with an error that matches [breaker.ErrOpen].
func Breaker(b *breaker.Breaker) kit.Middleware {
	if b == nil {
		return refuse(errors.New("lastgood: endpoint.Breaker was given a nil breaker; check the error from breaker.New"))
	}
	return func(next kit.Endpoint) kit.Endpoint {
		return func(ctx context.Context, request any) (response any, err error) {
			called, refusal := breaker.Do(ctx, b, func(ctx context.Context) (bool, error) {
				response, err = next(ctx, request)
				v := judge(response, err)
				switch cmp.Or(middleware.Classify(v.shown), v.otherwise) {
				case middleware.OutcomeGood, middleware.OutcomeGone, middleware.OutcomeRejected:
					return true, nil
				case middleware.OutcomeThrottled:
					return true, throttled{}
				default:
					return true, v.shown
				}
			})
			if !called {
				return nil, refusal
			}
			return response, err
		}
	}
}

// throttled is an error that breaker.Do does not count.
type throttled struct{}

func (throttled) Error() string   { return "throttled" }
func (throttled) StatusCode() int { return http.StatusTooManyRequests }
