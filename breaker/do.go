package breaker

import (
	"context"
	"errors"

	"github.com/lastgood/lastgood/internal/classify"
	"github.com/lastgood/lastgood/internal/policy"
)

// Do calls f if b allows it, and reports the result to b.
//
// An error that carries a real answer from the backend, such as an HTTP 404, a
// gRPC InvalidArgument or [database/sql.ErrNoRows], is a success. Throttling
// and the caller's cancellation are not counted. Any other error, an expired
// deadline and a panic are failures. The marks of package middleware overrule the
// error. If ctx is done already, f is not called.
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

	call := policy.Call{Finding: classify.Inspect(err)}
	if ended := ctx.Err(); ended != nil {
		call.Ending, call.Interrupted = policy.Timeout, errors.Is(err, ended)
		if errors.Is(ended, context.Canceled) {
			call.Ending = policy.Canceled
		}
	}
	verdict := policy.Judge(&call)
	policy.Report(permit, &verdict)
	return v, err
}
