package middleware

import (
	"context"
	"time"

	"github.com/lastgood/lastgood/internal/policy"
)

type maxAgeKey struct{}

// WithMaxAge returns a context under which no call, through any adapter, is served
// a stored answer older than d. Zero means fresh or fail. It can only tighten an
// outer WithMaxAge and the method's MaxAge.
func WithMaxAge(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, maxAgeKey{}, min(d, maxAgeOf(ctx)))
}

func maxAgeOf(ctx context.Context) time.Duration {
	if d, ok := ctx.Value(maxAgeKey{}).(time.Duration); ok {
		return d
	}
	return policy.Never
}
