package httpclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/middleware"
)

// Transport is an [http.RoundTripper] that serves the last good response when the
// backend fails. It is safe for concurrent use, and lives as long as its cache.
type Transport struct {
	next   http.RoundTripper
	opts   Options
	keyer  keyer
	saved  headerSet
	hosts  *hosts
	method *middleware.Method[struct{}, httpResponse]
	engine adapter.Method[struct{}, httpResponse]
}

// New returns a transport that sends requests through next, or through
// [http.DefaultTransport] if next is nil, and keeps their answers in cache as the
// method called name. A nil opts means the defaults.
//
// Under [middleware.Shared], requests share an answer only if they carry the same
// credentials. Under [middleware.PerUser], the user takes the place of
// Authorization and Cookie, so answers outlive a token.
func New(cache *middleware.Cache, name string, scope middleware.Scope, next http.RoundTripper, opts *Options) (*Transport, error) {
	o, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	hosts, err := newHosts(o.Breaker, o.MaxHosts)
	if err != nil {
		return nil, err
	}
	method, err := middleware.NewMethod[struct{}, httpResponse](cache, name, scope, &middleware.MethodOptions{
		Timeout: o.Timeout, SoftTimeout: o.SoftTimeout, Retention: o.Retention, MaxAge: o.MaxAge, RefreshAfter: o.RefreshAfter, Table: o.Table,
	})
	if err != nil {
		return nil, err
	}
	engine := method.Adapter()
	hosts.watch = engine.Watch
	return &Transport{
		next:   orDefault(next),
		opts:   o,
		keyer:  newKeyer(engine.PerUser(), o.IgnoreHeaders),
		saved:  newHeaderSet(savedHeaders, o.SaveHeaders),
		hosts:  hosts,
		method: method,
		engine: engine,
	}, nil
}

// RoundTrip sends req to the backend, and returns its response. If that is an
// outage and an answer is stored, it returns the stored one. With none, it returns
// the backend's own response or error, or [breaker.ErrOpen] if the host's circuit
// is open.
//
// Only reads are protected. Other requests go straight to the inner transport,
// and a successful PUT, PATCH or DELETE drops what is stored for its URL.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case req.URL == nil:
		return t.next.RoundTrip(req) // it words the error
	case req.Method == http.MethodPut, req.Method == http.MethodPatch, req.Method == http.MethodDelete:
		return t.write(req)
	case methodOf(req) != http.MethodGet && (t.opts.IsRead == nil || !t.opts.IsRead(req)):
		return t.next.RoundTrip(req)
	case passesThrough(req) || t.opts.Bypass != nil && t.opts.Bypass(req):
		return t.next.RoundTrip(req)
	case req.Body == nil || req.Body == http.NoBody:
		return t.read(req, nil)
	}

	body, err := io.ReadAll(io.LimitReader(req.Body, maxReadBody+1))
	if len(body) > maxReadBody && err == nil {
		t.engine.Skip("request_too_large", "the request's body is larger than 512 KiB, the most that can be part of a key")
		out := *req
		out.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(body), req.Body), req.Body}
		return t.next.RoundTrip(&out)
	}
	closeBody(req)
	if err != nil {
		return nil, fmt.Errorf("httpclient: read the request's body: %w", err)
	}
	return t.read(req, body)
}

// passesThrough reports whether a read asks for something other than one whole
// answer that may be stored.
func passesThrough(req *http.Request) bool {
	h := req.Header
	if req.Method == http.MethodHead || h["Range"] != nil || h["Upgrade"] != nil {
		return true
	}
	if accept := h["Accept"]; len(accept) > 0 && strings.HasPrefix(accept[0], "text/event-stream") {
		return true
	}
	return parseCacheControl(h["Cache-Control"]).noStore
}

func (t *Transport) read(req *http.Request, body []byte) (*http.Response, error) {
	c := newCall(t, req, body)
	stored, served, err := t.engine.Do(req.Context(), c)
	defer c.recycle()
	if served.Fallback {
		return newReplay(req, &stored, c.headerOf(&stored), served), nil
	}
	// Any other error is the engine's or the inner transport's, and comes with no
	// response; Fetch may even be running still.
	_, badStatus := err.(*StatusError)                      //nolint:errorlint // our own, unwrapped
	fetched := err == nil || badStatus || err == errTimeout //nolint:errorlint // likewise
	if !fetched || c.exchange == nil || c.resp == nil {
		return nil, err
	}
	x := c.exchange
	if live, ok := x.resp.Body.(*liveBody); ok && c.detached {
		// The caller's context did not govern the request, but must govern its body.
		ctx := req.Context()
		stop := context.AfterFunc(ctx, func() { x.cancel(context.Cause(ctx)) })
		live.release = func(cause error) { stop(); x.cancel(cause) }
	}
	if sent := x.resp.Request; sent != nil && sent.Context() == x.ctx {
		x.resp.Request = req // our context has ended, or soon will
	}
	return x.resp, nil
}

func (t *Transport) write(req *http.Request) (*http.Response, error) {
	resource := appendResource(nil, http.MethodGet, req, nil)
	resp, err := t.next.RoundTrip(req)
	if err == nil && resp != nil {
		if code := resp.StatusCode; code < http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusGone {
			_ = t.engine.Drop(req.Context(), resource) // with no user, nothing is stored
		}
	}
	return resp, err
}

// Forget deletes every stored answer to a GET of req's URL and Host, whatever its
// headers; under PerUser, those of the user in req's context. It returns once the
// delete is in the store.
func (t *Transport) Forget(req *http.Request) error {
	if req == nil || req.URL == nil {
		return errors.New("httpclient: forget: the request has no URL; make one with http.NewRequestWithContext")
	}
	if err := t.engine.Forget(req.Context(), appendResource(nil, http.MethodGet, req, nil)); err != nil {
		return fmt.Errorf("httpclient: forget: %w", err)
	}
	return nil
}

// Breaker returns the breaker of a host, spelled as in [net/url.URL.Host].
func (t *Transport) Breaker(host string) *breaker.Breaker { return t.hosts.breaker(host) }

// SetState holds every host in Forced, Reversed or Open, in this process. Closed
// leaves each host to its own breaker again.
func (t *Transport) SetState(s breaker.State) error { return t.method.Breaker().Set(s) }

// CloseIdleConnections calls the inner transport's method of that name, if any.
func (t *Transport) CloseIdleConnections() { closeIdle(t.next) }

func closeIdle(rt http.RoundTripper) {
	if c, ok := rt.(interface{ CloseIdleConnections() }); ok {
		c.CloseIdleConnections()
	}
}

func orDefault(rt http.RoundTripper) http.RoundTripper {
	if rt == nil {
		return http.DefaultTransport
	}
	return rt
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }
