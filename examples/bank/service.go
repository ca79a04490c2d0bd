package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	kit "github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"
	kithttp "github.com/go-kit/kit/transport/http"
	"go.opentelemetry.io/otel/trace"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/middleware"
)

// Accounts is a user's own data, so its method is PerUser.
type Accounts struct {
	Owner    string
	Balances map[string]int64 // in cents, by the account's name
}

// Rates is the same for everyone, so its method is Shared.
type Rates struct {
	PerEuro map[string]string
}

// userHeader stands in for authentication. A real service takes the user from a
// token that it has verified itself, since a fallback never reaches the backend's checks.
const userHeader = "X-User"

type userKey struct{}

func userFrom(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

func newService(cache *middleware.Cache, coreURL string, timeout time.Duration, tracers trace.TracerProvider) (http.Handler, error) {
	core, err := url.Parse(coreURL)
	if err != nil {
		return nil, err
	}
	// One backend, so one breaker. The times are short to suit a run of seconds.
	b, err := breaker.New(&breaker.Options{OpenFor: 250 * time.Millisecond, MaxOpenFor: 500 * time.Millisecond})
	if err != nil {
		return nil, err
	}
	options := &middleware.MethodOptions{Breaker: b, Timeout: timeout}

	// Neither request has arguments, so the key is struct{}.
	accounts, err := middleware.NewMethod[struct{}, Accounts](cache, "accounts", middleware.PerUser(userFrom), options)
	if err != nil {
		return nil, err
	}
	rates, err := middleware.NewMethod[struct{}, Rates](cache, "rates", middleware.Shared(), options)
	if err != nil {
		return nil, err
	}

	client := tracedClient(tracers)
	mux := http.NewServeMux()
	mux.Handle("GET /accounts", serve(endpoint.Middleware(accounts)(fetch[Accounts](client, core.JoinPath("accounts")))))
	mux.Handle("GET /rates", serve(endpoint.Middleware(rates)(fetch[Rates](client, core.JoinPath("rates")))))
	return tracedHandler(mux, tracers), nil
}

// statusError is understood both by lastgood's classifier and by go-kit's server.
type statusError int

func (e statusError) Error() string   { return http.StatusText(int(e)) }
func (e statusError) StatusCode() int { return int(e) }

// fetch is an ordinary go-kit client behind a load balancer, with one
// retry. The method's timeout covers both attempts.
func fetch[T any](client *http.Client, target *url.URL) kit.Endpoint {
	encode := func(ctx context.Context, r *http.Request, _ any) error {
		r.Header.Set(userHeader, userFrom(ctx))
		return nil
	}
	decode := func(_ context.Context, r *http.Response) (any, error) {
		if r.StatusCode != http.StatusOK {
			return nil, statusError(r.StatusCode)
		}
		var response T
		err := json.NewDecoder(r.Body).Decode(&response)
		return response, err
	}
	instance := kithttp.NewClient(http.MethodGet, target, encode, decode, kithttp.SetClient(client)).Endpoint()
	return lb.Retry(2, time.Minute, lb.NewRoundRobin(sd.FixedEndpointer{instance}))
}

// reply tells the app when to show "as of" beside the data.
type reply struct {
	Data  any
	Stale bool
	Age   time.Duration
}

func serve(next kit.Endpoint) http.Handler {
	markStale := func(ctx context.Context, request any) (any, error) {
		ctx, tracker := middleware.Track(ctx)
		response, err := next(ctx, request)
		if middleware.Classify(lastAttempt(err)) == middleware.OutcomeGone {
			return nil, statusError(http.StatusNotFound)
		} else if err != nil {
			return nil, statusError(http.StatusServiceUnavailable)
		}
		return reply{response, tracker.FellBack(), tracker.Age()}, nil
	}
	authenticate := func(ctx context.Context, r *http.Request) context.Context {
		return context.WithValue(ctx, userKey{}, r.Header.Get(userHeader))
	}
	return kithttp.NewServer(markStale, kithttp.NopRequestDecoder, kithttp.EncodeJSONResponse, kithttp.ServerBefore(authenticate))
}

func lastAttempt(err error) error {
	if retry, ok := errors.AsType[lb.RetryError](err); ok {
		return retry.Final
	}
	return err
}
