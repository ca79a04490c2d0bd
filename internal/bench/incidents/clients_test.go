package incidents

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/timeout"

	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// A client asks for one key, as one process would.
type client func(ctx context.Context, key int) (answer, error)

// A stack is a way of calling the backend. Those that are not lastgood get a nil cache, and have no goals.
type stack struct {
	name     string
	lastgood bool
	http     bool
	start    func(cache *middleware.Cache, link link) client
}

// A link leads to the backend.
type link struct {
	fetch     client
	transport http.RoundTripper
	url       string
}

var (
	plainStack    = stack{name: "plain", http: true, start: startPlain}
	failsafeStack = stack{name: "failsafe", http: true, start: startFailsafe}
	httpStack     = stack{name: "http", lastgood: true, http: true, start: startHTTP}
	funcStack     = stack{name: "func", lastgood: true, start: startFunc}

	adapters = []stack{
		funcStack,
		{name: "batch", lastgood: true, start: startBatch},
		{name: "interval", lastgood: true, start: startInterval},
		{name: "gokit", lastgood: true, start: startGoKit},
		httpStack,
	}
)

// errNotAnAnswer is for a body that the application cannot parse, such as a maintenance page.
var errNotAnAnswer = errors.New("the body is not an answer")

func startFunc(cache *middleware.Cache, l link) client {
	return testrig.Must(middleware.NewMethod[int, answer](cache, "get", middleware.Shared(), nil)).Wrap(l.fetch)
}

func startGoKit(cache *middleware.Cache, l link) client {
	method := testrig.Must(middleware.NewMethod[int, answer](cache, "get", middleware.Shared(), nil))
	get := endpoint.Middleware(method)(func(ctx context.Context, request any) (any, error) {
		key, _ := request.(int)
		return l.fetch(ctx, key)
	})
	return func(ctx context.Context, key int) (answer, error) {
		response, err := get(ctx, key)
		a, _ := response.(answer)
		return a, err
	}
}

// startBatch asks for two ids for each key. Its backend leaves out ids that do not exist.
func startBatch(cache *middleware.Cache, l link) client {
	batch := testrig.Must(middleware.NewBatch[int, answer](cache, "get", middleware.Shared(), nil))
	get := batch.Wrap(func(ctx context.Context, ids []int) (map[int]answer, error) {
		a, err := l.fetch(ctx, ids[0]/2)
		if status, ok := errors.AsType[*statusError](err); ok && status.status == http.StatusNotFound {
			return map[int]answer{}, nil
		}
		if err != nil {
			return nil, err
		}
		items := map[int]answer{}
		for _, id := range ids {
			items[id] = a
		}
		return items, nil
	})
	return func(ctx context.Context, key int) (answer, error) {
		items, err := get(ctx, []int{2 * key, 2*key + 1})
		if err == nil && len(items) != 2 {
			err = errNotAnAnswer
		}
		return items[2*key], err
	}
}

type event struct {
	At     time.Time
	Answer answer
}

// startInterval asks for one day of each key's history, which has one event.
func startInterval(cache *middleware.Cache, l link) client {
	when := func(e event) time.Time { return e.At }
	interval := testrig.Must(middleware.NewInterval[int](cache, "get", middleware.Shared(), when, nil))
	get := interval.Wrap(func(ctx context.Context, key int, from, _ time.Time) ([]event, error) {
		a, err := l.fetch(ctx, key)
		if err != nil {
			return nil, err
		}
		return []event{{from.Add(time.Hour), a}}, nil
	})
	day := time.Date(1999, time.June, 1, 0, 0, 0, 0, time.UTC)
	return func(ctx context.Context, key int) (answer, error) {
		events, err := get(ctx, key, day, day.AddDate(0, 0, 1))
		if err != nil || len(events) != 1 {
			return answer{Key: -1}, err
		}
		return events[0].Answer, nil
	}
}

func startHTTP(cache *middleware.Cache, l link) client {
	l.transport = testrig.Must(httpclient.New(cache, "get", middleware.Shared(), l.transport, nil))
	return startPlain(nil, l)
}

func startPlain(_ *middleware.Cache, l link) client {
	return func(ctx context.Context, key int) (answer, error) {
		body, err := l.get(ctx, key)
		return parse(body, err)
	}
}

// startFailsafe is failsafe-go's adaptive limiter, a breaker at half of 20 calls and a 5 s timeout, with a map of the
// last body to fall back on. A refusal neither trips the breaker nor falls back.
func startFailsafe(_ *middleware.Cache, l link) client {
	outage := func(_ []byte, err error) bool {
		status, ok := errors.AsType[*statusError](err)
		return err != nil && (!ok || status.status >= http.StatusInternalServerError)
	}
	executor := failsafe.With[[]byte](
		circuitbreaker.NewBuilder[[]byte]().HandleIf(func(body []byte, err error) bool {
			return outage(body, err) && !errors.Is(err, adaptivelimiter.ErrExceeded)
		}).WithFailureThresholdRatio(10, 20).WithDelay(5*time.Second).Build(),
		adaptivelimiter.NewWithDefaults[[]byte](),
		timeout.New[[]byte](5*time.Second),
	)
	var last sync.Map
	return func(ctx context.Context, key int) (answer, error) {
		body, err := executor.WithContext(ctx).GetWithExecution(func(e failsafe.Execution[[]byte]) ([]byte, error) {
			return l.get(e.Context(), key)
		})
		if err == nil {
			last.Store(key, body)
		}
		if stored, ok := last.Load(key); ok && outage(body, err) {
			body, _ = stored.([]byte)
			err = nil
		}
		return parse(body, err)
	}
}

// mainRoute reports whether key is on the route that has two thirds of the keys.
func mainRoute(key int) bool { return key%3 != 0 }

func (l link) get(ctx context.Context, key int) ([]byte, error) {
	route := "rates"
	if mainRoute(key) {
		route = "accounts"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/%s/%d", l.url, route, key), nil)
	if err != nil {
		return nil, err
	}
	resp, err := l.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &statusError{status: resp.StatusCode}
	}
	return io.ReadAll(resp.Body)
}

func parse(body []byte, err error) (answer, error) {
	var a answer
	if err == nil && json.Unmarshal(body, &a) != nil {
		err = errNotAnAnswer
	}
	return a, err
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// inProcess links to b without sockets, as fake time requires.
func inProcess(b *backend) link {
	fetch := func(ctx context.Context, key int) (answer, error) {
		c := callOf(ctx)
		r, err := b.serve(ctx, c)
		switch {
		case err != nil:
			return answer{}, err
		case r.good():
			return answer{key, c.id}, nil
		case b.scenario.unknownErrors:
			return answer{}, errors.New("something went wrong")
		}
		return answer{}, &statusError{r.status, r.header}
	}
	transport := func(req *http.Request) (*http.Response, error) {
		c := callOf(req.Context())
		r, err := b.serve(req.Context(), c)
		if err != nil {
			return nil, err
		}
		header, body := r.render(c)
		return &http.Response{
			StatusCode: r.status, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: req, Header: header,
			ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
		}, nil
	}
	return link{fetch, roundTripper(transport), "http://backend.test"}
}

func (r reply) render(c *call) (http.Header, string) {
	p := r.page
	if r.good() {
		p = &page{"application/json", fmt.Sprintf(`{"Key":%d,"Call":%d}`, c.key, c.id)}
	} else if p == nil {
		p = &page{"text/plain; charset=utf-8", http.StatusText(r.status)}
	}
	header := http.Header{"Content-Type": {p.contentType}}
	maps.Copy(header, r.header)
	return header, p.body
}
