package httpclient

import (
	"context"
	"net/http"
	"net/url"

	"github.com/lastgood/lastgood/breaker"
)

// BreakerOptions configures a [BreakerTransport]. A zero field means its default.
type BreakerOptions struct {
	// Breaker configures each host's breaker.
	Breaker *breaker.Options
	// MaxHosts bounds the number of breakers. Past it, a host that has not been
	// used lately starts afresh. The default is 1024.
	MaxHosts int
}

// BreakerTransport is an [http.RoundTripper] with a circuit breaker for each
// host, and no fallback and no timeout. It guards requests of every method, and
// judges each by its status, without waiting for the body. It is safe for
// concurrent use.
type BreakerTransport struct {
	next  http.RoundTripper
	hosts *hosts
}

// NewBreaker returns a transport that guards next, or [http.DefaultTransport] if
// next is nil. A nil opts means the defaults.
func NewBreaker(next http.RoundTripper, opts *BreakerOptions) (*BreakerTransport, error) {
	if opts == nil {
		opts = new(BreakerOptions)
	}
	hosts, err := newHosts(opts.Breaker, opts.MaxHosts)
	if err != nil {
		return nil, err
	}
	return &BreakerTransport{orDefault(next), hosts}, nil
}

// RoundTrip sends req unless its host's circuit is open, in which case the error
// matches [breaker.ErrOpen]. Responses and errors come back unchanged.
func (t *BreakerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		return t.next.RoundTrip(req)
	}
	var resp *http.Response
	var err error
	sent := false
	_, refusal := breaker.Do(req.Context(), t.Breaker(req.URL.Host), func(context.Context) (struct{}, error) {
		sent = true
		resp, err = t.next.RoundTrip(req) //nolint:bodyclose // returned below
		switch {
		case err != nil || resp == nil:
			return struct{}{}, &url.Error{Err: err}
		case resp.StatusCode >= http.StatusBadRequest:
			return struct{}{}, judgedResponse{resp}
		}
		return struct{}{}, nil
	})
	if !sent {
		closeBody(req)
		return nil, refusal
	}
	return resp, err
}

// judgedResponse shows a response's status and headers to the classifier.
type judgedResponse struct{ Response *http.Response }

func (j judgedResponse) Error() string { return j.Response.Status }

// Breaker returns the breaker of a host, spelled as in [net/url.URL.Host].
func (t *BreakerTransport) Breaker(host string) *breaker.Breaker { return t.hosts.get(host).breaker }

// CloseIdleConnections calls the inner transport's method of that name, if any.
func (t *BreakerTransport) CloseIdleConnections() { closeIdle(t.next) }
