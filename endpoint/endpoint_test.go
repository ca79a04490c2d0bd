package endpoint_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	kit "github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/ratelimit"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"
	kithttp "github.com/go-kit/kit/transport/http"
	"golang.org/x/time/rate"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/middleware"
)

var (
	spring   = OfferRequest{ID: "spring"}
	cashback = OfferResponse{Title: "cashback"}
	errDown  = errors.New("down")
	errPoor  = errors.New("insufficient funds")
)

type fixture struct {
	cache *middleware.Cache
	log   bytes.Buffer
	kit.Middleware
}

func setup[K, V any](t *testing.T, opts *middleware.MethodOptions) *fixture {
	t.Helper()
	f := &fixture{}
	var err error
	if f.cache, err = middleware.New(memstore.New(), &middleware.Options{Logger: slog.New(slog.NewTextHandler(&f.log, nil))}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.cache.Close() })
	method, err := middleware.NewMethod[K, V](f.cache, "offer", middleware.Shared(), opts)
	if err != nil {
		t.Fatal(err)
	}
	if err := f.cache.Init(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.Middleware = endpoint.Middleware(method)
	return f
}

func returning(response any, err error) kit.Endpoint {
	return func(context.Context, any) (any, error) { return response, err }
}

func retried(endpoints ...kit.Endpoint) kit.Endpoint {
	return lb.Retry(2, time.Minute, lb.NewRoundRobin(sd.FixedEndpointer(endpoints)))
}

// afresh retries over two replicas that fail, starting each call at the first.
func afresh(first, second error) kit.Endpoint {
	return func(ctx context.Context, request any) (any, error) {
		return retried(returning(nil, first), returning(nil, second))(ctx, request)
	}
}

// want makes a call and checks what the caller gets.
func want(t *testing.T, e kit.Endpoint, request, response any, err error, fallback bool) {
	t.Helper()
	ctx, tracker := middleware.Track(t.Context())
	got, gotErr := e(ctx, request)
	// Printed, they compare by type and content, even a RetryError.
	if fmt.Sprintf("%#v %#v", got, gotErr) != fmt.Sprintf("%#v %#v", response, err) || tracker.FellBack() != fallback {
		t.Errorf("got %#v, %#v, fallback %v; want %#v, %#v, %v", got, gotErr, tracker.FellBack(), response, err, fallback)
	}
}

func TestAChainOfGoKitsOwnPartsFallsBack(t *testing.T) {
	var statuses [2]atomic.Int32
	var hits atomic.Int32
	var servers []*httptest.Server
	var clients sd.FixedEndpointer
	for i := range statuses {
		s := httptest.NewServer(kithttp.NewServer(
			func(_ context.Context, request any) (any, error) {
				if hits.Add(1); statuses[i].Load() != 0 {
					return nil, statusError(statuses[i].Load())
				}
				return OfferResponse{Title: request.(OfferRequest).ID}, nil
			},
			func(_ context.Context, r *http.Request) (any, error) {
				var request OfferRequest
				err := json.NewDecoder(r.Body).Decode(&request)
				return request, err
			},
			kithttp.EncodeJSONResponse))
		defer s.Close()
		target, _ := url.Parse(s.URL)
		servers = append(servers, s)
		clients = append(clients, kithttp.NewClient(http.MethodPost, target, kithttp.EncodeJSONRequest, decodeOffer).Endpoint())
	}
	set := func(a, b int32) { statuses[0].Store(a); statuses[1].Store(b) }
	limiter := rate.NewLimiter(rate.Inf, 0)
	f := setup[OfferRequest, OfferResponse](t, &middleware.MethodOptions{Timeout: time.Minute})
	e := kit.Chain(f.Middleware, ratelimit.NewErroringLimiter(limiter))(retried(clients...))
	answer, autumn := OfferResponse{Title: "spring"}, OfferRequest{ID: "autumn"}
	twice := func(status int) error {
		return lb.RetryError{RawErrors: []error{statusError(status), statusError(status)}, Final: statusError(status)}
	}

	want(t, e, spring, answer, nil, false)
	set(503, 0) // the retry reaches the healthy one
	want(t, e, spring, answer, nil, false)
	want(t, e, spring, answer, nil, false)
	set(503, 503)
	want(t, e, spring, answer, nil, true)
	want(t, e, autumn, nil, twice(503), false)
	set(400, 400)
	want(t, e, spring, nil, twice(400), false)

	limiter.SetLimit(0)
	before := hits.Load()
	for range 30 {
		want(t, e, spring, answer, nil, true)
	}
	want(t, e, autumn, nil, ratelimit.ErrLimited, false)
	if state := f.cache.Stats().Methods["offer"].State; state != breaker.Closed || hits.Load() != before {
		t.Errorf("rate limiting left the circuit %v, and let %d calls through", state, hits.Load()-before)
	}
	limiter.SetLimit(rate.Inf)

	set(0, 0)
	want(t, e, autumn, OfferResponse{Title: "autumn"}, nil, false)
	set(404, 404)
	want(t, e, spring, nil, twice(404), false)
	servers[0].Close()
	servers[1].Close()
	want(t, e, autumn, OfferResponse{Title: "autumn"}, nil, true)
	if got, err := e(t.Context(), spring); err == nil {
		t.Errorf("an offer that was not found came back as %v", got)
	}
}

// Each way of failing, with whether the fallback answers, whether the stored
// answer is kept, and whether the breaker counts a failure.
var failures = []struct {
	name                  string
	next                  kit.Endpoint
	served, kept, counted bool
}{
	{"an unknown error", returning(nil, errDown), true, true, true},
	{"a response beside an error", returning(OfferResponse{Title: "half"}, errDown), true, true, true},
	{"a 400", returning(nil, statusError(400)), false, true, false},
	{"no endpoints", retried(), true, true, true},
	{"the retry's timeout", lb.RetryWithCallback(time.Millisecond, lb.NewRoundRobin(sd.FixedEndpointer{}), nil), true, true, true},
	{"retries that end in a 404", retried(returning(nil, statusError(404))), false, false, false},
	{"retries within retries", retried(retried(returning(nil, statusError(404)))), false, false, false},
	{"retries that end in a mark", retried(returning(nil, middleware.Rejected(errPoor))), false, true, false},
	{"a 403, and then a replica that is down", afresh(statusError(403), errDown), false, false, false},
	{"a 401, and then a 503", afresh(statusError(401), statusError(503)), false, true, false},
	{"a 403, and then a 400", afresh(statusError(403), statusError(400)), false, false, false},
	{"a 429, and then a 503", afresh(statusError(429), statusError(503)), true, true, false},
	{"a rate limit", returning(nil, ratelimit.ErrLimited), true, true, false},
	{"a rate limit under a retry", retried(returning(nil, ratelimit.ErrLimited)), true, true, false},
	{"a Failer's business error", returning(OfferResponse{Err: errPoor}, nil), false, true, false},
	{"a Failer's 503", returning(OfferResponse{Err: statusError(503)}, nil), true, true, true},
	{"a Failer's 404", returning(OfferResponse{Err: statusError(404)}, nil), false, false, false},
	{"a Failer with no endpoints", returning(OfferResponse{Err: lb.RetryError{Final: lb.ErrNoEndpoints}}, nil), true, true, true},
	{"a Failer of another type", returning(&OfferResponse{Err: errPoor}, nil), false, true, false},
}

func TestEachWayOfFailing(t *testing.T) {
	for _, c := range failures {
		t.Run(c.name, func(t *testing.T) {
			newBreaker := func() *breaker.Breaker {
				b, _ := breaker.New(&breaker.Options{ConsecutiveFailures: 1})
				return b
			}
			response, err := c.next(t.Context(), spring)

			alone := newBreaker()
			want(t, endpoint.Breaker(alone)(c.next), spring, response, err, false)

			b := newBreaker()
			f := setup[OfferRequest, OfferResponse](t, &middleware.MethodOptions{Breaker: b})
			want(t, f.Middleware(c.next), spring, response, err, false) // nothing is stored yet
			if (alone.State() == breaker.Open) != c.counted || b.State() != alone.State() {
				t.Errorf("the breakers are %v and %v; want a failure counted: %v", alone.State(), b.State(), c.counted)
			}
			_ = b.Set(breaker.Closed)

			want(t, f.Middleware(returning(cashback, nil)), spring, cashback, nil, false)
			if c.served {
				response, err = cashback, nil
			}
			want(t, f.Middleware(c.next), spring, response, err, c.served)
			if got, _ := f.Middleware(returning(nil, errDown))(t.Context(), spring); (got == any(cashback)) != c.kept {
				t.Errorf("the next outage is served %v; want the answer kept: %v", got, c.kept)
			}
		})
	}
}

func TestAMarkedErrorReachesTheCallerBare(t *testing.T) {
	f := setup[OfferRequest, OfferResponse](t, nil)
	want(t, f.Middleware(returning(nil, middleware.Gone(errPoor))), spring, nil, errPoor, false)
}

func TestPointersStayPointersAndAreNotShared(t *testing.T) {
	f := setup[*OfferRequest, *OfferResponse](t, nil)
	live := &OfferResponse{Title: "cashback"}
	if got, _ := f.Middleware(returning(live, nil))(t.Context(), &spring); got != live {
		t.Fatalf("got %#v, want the backend's own pointer", got)
	}
	live.Title = "changed"
	down := f.Middleware(returning(nil, errDown))
	want(t, down, &OfferRequest{ID: "spring"}, &cashback, nil, true)
	want(t, down, &OfferRequest{ID: "other"}, nil, errDown, false)
	want(t, f.Middleware(returning((*OfferResponse)(nil), nil)), &spring, (*OfferResponse)(nil), nil, false)
}

func TestAnotherTypeIsPassedThroughAndReported(t *testing.T) {
	f := setup[OfferRequest, OfferResponse](t, nil)
	up, down := f.Middleware(returning(cashback, nil)), f.Middleware(returning(nil, errDown))
	for _, request := range []any{&spring, nil} {
		want(t, up, request, cashback, nil, false)
		want(t, down, request, nil, errDown, false)
	}
	for _, response := range []any{&cashback, nil} {
		want(t, up, spring, cashback, nil, false)
		want(t, f.Middleware(returning(response, nil)), spring, response, nil, false)
		want(t, down, spring, nil, errDown, false) // not the outdated answer
	}
	skipped := f.cache.Stats().Methods["offer"].Skipped
	if skipped["wrong_request_type"] != 4 || skipped["wrong_response_type"] != 2 {
		t.Errorf("skipped = %v", skipped)
	}
	_ = f.cache.Close()
	if text := "response is a *endpoint_test.OfferResponse but the method was made for endpoint_test.OfferResponse"; strings.Count(f.log.String(), text) != 1 {
		t.Errorf("the log does not say %q once:\n%s", text, &f.log)
	}
}

func TestANilRequestIsTheKeyOfAnEndpointWithNoArguments(t *testing.T) {
	f := setup[struct{}, OfferResponse](t, nil)
	want(t, f.Middleware(returning(cashback, nil)), nil, cashback, nil, false)
	want(t, f.Middleware(returning(nil, errDown)), nil, cashback, nil, true)
}

type (
	withError struct{ Problem error }
	withText  struct{ Err string }
	Embedded  struct{ Status statusError }
	embedding struct{ *Embedded }
	jobStatus struct{ Error string }
)

func (jobStatus) Failed() error { return nil }

func neverSaves[V any](t *testing.T, good, failed V) {
	t.Helper()
	f := setup[OfferRequest, V](t, nil)
	want(t, f.Middleware(returning(good, nil)), spring, good, nil, false)
	want(t, f.Middleware(returning(failed, nil)), spring, failed, nil, false)
	want(t, f.Middleware(returning(nil, errDown)), spring, good, nil, true)
}

func TestAResponseWithAnErrorFieldIsNeverSaved(t *testing.T) {
	neverSaves(t, withError{}, withError{errPoor})
	neverSaves(t, &withText{}, &withText{"insufficient funds"})
	neverSaves(t, embedding{}, embedding{&Embedded{400}})

	f := setup[OfferRequest, jobStatus](t, nil) // a Failer's text is data
	want(t, f.Middleware(returning(jobStatus{"disk full"}, nil)), spring, jobStatus{"disk full"}, nil, false)
	want(t, f.Middleware(returning(nil, errDown)), spring, jobStatus{"disk full"}, nil, true)
}

func TestTheClassifierSeesEmptySuccessesAndFailers(t *testing.T) {
	f := setup[OfferRequest, OfferResponse](t, &middleware.MethodOptions{Classify: func(value any, err error) middleware.Outcome {
		if err == errPoor || err == nil && value.(OfferResponse).Title == "" { //nolint:errorlint // it must be shown bare
			return middleware.OutcomeOutage
		}
		return middleware.OutcomeUnknown
	}})
	empty := f.Middleware(returning(OfferResponse{}, nil))
	want(t, empty, spring, nil, middleware.ErrBadAnswer, false)
	want(t, f.Middleware(returning(cashback, nil)), spring, cashback, nil, false)
	want(t, empty, spring, cashback, nil, true)
	want(t, f.Middleware(returning(OfferResponse{Err: errPoor}, nil)), spring, cashback, nil, true)
}

func TestASlowEndpointIsSavedAfterItsCallerWasServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := setup[OfferRequest, OfferResponse](t, &middleware.MethodOptions{SoftTimeout: time.Second})
		newer := OfferResponse{Title: "newer"}
		want(t, f.Middleware(returning(cashback, nil)), spring, cashback, nil, false)
		want(t, f.Middleware(func(context.Context, any) (any, error) {
			time.Sleep(2 * time.Second)
			return newer, nil
		}), spring, cashback, nil, true)
		time.Sleep(2 * time.Second)
		want(t, f.Middleware(returning(nil, errDown)), spring, newer, nil, true)
	})
}

func TestAnOpenBreakerDoesNotCallTheEndpoint(t *testing.T) {
	b, _ := breaker.New(nil)
	calls := 0
	e := endpoint.Breaker(b)(func(context.Context, any) (any, error) { calls++; return nil, errDown })
	var err error
	for range 10 {
		_, err = e(t.Context(), nil)
	}
	if calls != 5 || !errors.Is(err, breaker.ErrOpen) {
		t.Errorf("%d calls got through, and the last error is %v", calls, err)
	}
}

func TestNilArgumentsAreNamed(t *testing.T) {
	for text, mw := range map[string]kit.Middleware{"nil method": endpoint.Middleware[int, int](nil), "nil breaker": endpoint.Breaker(nil)} {
		if _, err := mw(kit.Nop)(t.Context(), 1); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
}
