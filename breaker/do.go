package breaker

import (
	"context"
	"errors"

	"github.com/lastgood/lastgood/internal/classify"
)

// Do calls f if b allows it, and reports the result to b.
//
// An error that carries a real answer from the backend, such as an HTTP 404, a
// gRPC InvalidArgument or [database/sql.ErrNoRows], is a success. Throttling
// and the caller's cancellation are not counted. Any other error, an expired
// deadline and a panic are failures. If ctx is done already, f is not called.
func Do[T any](ctx context.Context, b *Breaker, f func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	permit, err := b.Allow()
	if err != nil {
		return zero, err
	}
	returned := false
	defer func() {
		if !returned {
			permit.Failure("panic")
		}
	}()
	v, err := f(ctx)
	returned = true

	switch outcome := classify.Error(err); {
	case outcome == classify.Good, outcome == classify.Gone, outcome == classify.Rejected:
		permit.Success()
	case outcome == classify.Throttled, errors.Is(ctx.Err(), context.Canceled):
		permit.Ignore()
	case ctx.Err() != nil:
		permit.Failure(classify.KindTimeout)
	default:
		permit.Failure(classify.Kind(err))
	}
	return v, err
}
