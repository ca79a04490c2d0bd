package endpoint

import (
	"context"
	"errors"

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
				shown, otherwise := classified(response, err)
				if otherwise == middleware.OutcomeUnknown || middleware.Classify(shown) != middleware.OutcomeUnknown {
					return true, shown
				}
				switch otherwise {
				case middleware.OutcomeRejected:
					return true, middleware.Rejected(shown)
				case middleware.OutcomeThrottled:
					return true, middleware.Throttled(shown, 0)
				}
				return true, shown
			})
			if !called {
				return nil, refusal
			}
			return response, err
		}
	}
}
