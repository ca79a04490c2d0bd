package simulation

import (
	"context"
	"log/slog"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// labels is a method that backends call. Its cache is its own and has no faults, so
// that a fallback from it takes no time.
type labels struct {
	cache  *middleware.Cache
	method *middleware.Method[int, string]
}

func newLabels() *labels {
	l := &labels{cache: testrig.Must(middleware.New(memstore.New(), &middleware.Options{Logger: slog.New(slog.DiscardHandler)}))}
	l.method = testrig.Must(middleware.NewMethod[int, string](l.cache, "labels", middleware.Shared(), &middleware.MethodOptions{
		NoShedding: true,
		Breaker:    testrig.Must(breaker.New(&breaker.Options{FailureRate: -1})),
	}))
	l.renew()
	return l
}

func (l *labels) renew() {
	_, _, _ = l.method.Do(context.Background(), 0, func(context.Context, int) (string, error) { return "label", nil })
}

// use gets the label as a fallback, and returns its age. With renew, the next one is younger.
func (l *labels) use(ctx context.Context, renew bool) time.Duration {
	_, result, _ := l.method.Do(context.WithoutCancel(ctx), 0, func(context.Context, int) (string, error) {
		return "", tooManyRequests{}
	})
	if renew {
		l.renew()
	}
	return result.Age
}
