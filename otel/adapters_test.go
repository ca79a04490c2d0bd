package otel_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	kithttp "github.com/go-kit/kit/transport/http"
	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func readPage(_ context.Context, r *http.Response) (any, error) {
	body, err := io.ReadAll(r.Body)
	if r.StatusCode != http.StatusOK {
		return "", statusError(r.StatusCode)
	}
	return string(body), err
}

func getPage(ctx context.Context, transport http.RoundTripper, target string) (string, error) {
	response, err := (&http.Client{Transport: transport}).Do(testrig.Must(http.NewRequestWithContext(ctx, http.MethodGet, target, nil)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := readPage(ctx, response)
	return page.(string), err
}

// Each adapter wraps the same request, made through otelhttp's transport.
var adapters = map[string]func(*middleware.Cache, http.RoundTripper, string) func(context.Context){
	"func": func(cache *middleware.Cache, inner http.RoundTripper, target string) func(context.Context) {
		get := pages(cache).Wrap(func(ctx context.Context, target string) (string, error) { return getPage(ctx, inner, target) })
		return func(ctx context.Context) { _, _ = get(ctx, target) }
	},
	"go-kit": func(cache *middleware.Cache, inner http.RoundTripper, target string) func(context.Context) {
		client := kithttp.NewClient(http.MethodGet, testrig.Must(url.Parse(target)),
			func(context.Context, *http.Request, any) error { return nil }, readPage, kithttp.SetClient(&http.Client{Transport: inner}))
		get := endpoint.Middleware(pages(cache))(client.Endpoint())
		return func(ctx context.Context) { _, _ = get(ctx, target) }
	},
	"HTTP": func(cache *middleware.Cache, inner http.RoundTripper, target string) func(context.Context) {
		transport := testrig.Must(httpclient.New(cache, "page", middleware.Shared(), inner, nil))
		return func(ctx context.Context) { _, _ = getPage(ctx, transport, target) }
	},
}

func pages(cache *middleware.Cache) *middleware.Method[string, string] {
	return testrig.Must(middleware.NewMethod[string, string](cache, "page", middleware.Shared(), &middleware.MethodOptions{Timeout: time.Minute}))
}

func TestEveryAdapterGivesTheSameSpansAroundOtelhttps(t *testing.T) {
	const (
		call    = "lastgood page (internal) breaker.state=closed method=page "
		backend = "  backend page (internal) method=page"
		read    = "  get page (client)"
	)
	request := func(status string) []string { return []string{"    GET (client)" + status, "      GET (server)"} }
	steps := []struct {
		status      int32
		call, fetch string
		failed      bool
	}{
		{503, "origin=none reason=outage Error", " reason=outage Error", true},
		{200, "origin=backend", "", false},
		{503, "origin=fallback reason=outage tier=store", " reason=outage Error", true},
		{429, "origin=fallback reason=throttled tier=store", " reason=throttled Error", true},
		{404, "origin=backend reason=gone", " reason=gone", false},
	}
	// These depend on the clock or the adapter, or are otelhttp's own.
	varying := regexp.MustCompile(` (age|error\.type|(db|http|url|server|client|network|user_agent)\.[\w.]+)=\S*|(\(server\)).*`)

	for name, adapter := range adapters {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, middleware.MethodOptions{})
			traced := []otelhttp.Option{otelhttp.WithTracerProvider(r.tracers), otelhttp.WithPropagators(propagation.TraceContext{})}
			// The default names differ between releases of otelhttp.
			traced = append(traced, otelhttp.WithSpanNameFormatter(func(_ string, r *http.Request) string { return r.Method }))
			var status atomic.Int32
			server := httptest.NewServer(otelhttp.NewHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(int(status.Load()))
				_, _ = io.WriteString(w, secret)
			}), "", traced...))
			defer server.Close()
			get := adapter(r.cache, otelhttp.NewTransport(server.Client().Transport, traced...), server.URL)
			if err := r.cache.Init(t.Context()); err != nil {
				t.Fatal(err)
			}

			for _, step := range steps {
				status.Store(step.status)
				ctx, root := r.tracers.Tracer("test").Start(t.Context(), "request")
				get(ctx)
				if err := r.cache.Flush(t.Context()); err != nil {
					t.Fatal(err)
				}
				root.End()
				// A failed response is drained behind the call, which ends its span.
				for limit := time.Now().Add(time.Minute); len(r.spans.Ended()) < len(r.spans.Started()) && time.Now().Before(limit); {
					time.Sleep(time.Millisecond)
				}
				want := append([]string{call + step.call, backend + step.fetch}, request(" Error")...)
				if step.status == http.StatusOK {
					want = append(want[:2], request("")...)
				}
				if step.failed {
					want = append(want, read)
				}
				got := varying.ReplaceAllString(strings.Join(r.tree(root.SpanContext(), ""), "\n"), "$3")
				if diff := cmp.Diff(want, strings.Split(got, "\n")); diff != "" {
					t.Errorf("on a %d: %s", step.status, diff)
				}
			}
		})
	}
}
