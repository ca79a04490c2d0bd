package httpclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/classify"
	"github.com/lastgood/lastgood/middleware"
)

type answer = adapter.Answer[httpResponse]

// call is one read on its way through the engine. It implements adapter.Call.
type call struct {
	t           *Transport
	req         *http.Request
	reqBody     []byte
	key         []byte // its spare capacity holds the stored form of the header
	resourceEnd int
	target      target // as it was keyed
	detached    bool

	*exchange // nil until Fetch

	// The last stored header that was parsed, so that it is parsed once.
	storedText   string
	storedHeader http.Header
}

var calls = sync.Pool{New: func() any { return &call{key: make([]byte, 0, 1<<10)} }}

func newCall(t *Transport, req *http.Request, body []byte) *call {
	c := calls.Get().(*call)
	c.t, c.req, c.reqBody, c.target = t, req, body, targetOf(req, body)
	c.key = appendResource(c.key, methodOf(req), req, body)
	c.resourceEnd = len(c.key)
	c.key = t.keyer.appendVariant(c.key, req)
	return c
}

// recycle ends a call that the engine has returned from.
func (c *call) recycle() {
	if !c.detached {
		*c = call{key: c.key[:0]}
		calls.Put(c)
	}
}

func (c *call) AppendKey(dst []byte) ([]byte, int) {
	return append(dst, c.key...), len(dst) + c.resourceEnd
}

func (c *call) KeyParts() map[string]string { return c.t.keyer.parts(c.req, c.reqBody) }

func (c *call) Breaker() *breaker.Breaker { return c.t.hosts.breaker(c.req.URL.Host) }

// Detach copies the request, which the caller may change once it has its answer.
func (c *call) Detach() {
	c.req, c.detached = c.req.Clone(c.req.Context()), true
	c.req.Cancel = nil //nolint:staticcheck // http.Client still sets it for its Timeout
}

func (c *call) Discard() {
	if c.exchange == nil || c.resp == nil {
		return
	}
	resp := c.resp
	if live, ok := resp.Body.(*liveBody); ok {
		go live.drain()
		return
	}
	_ = resp.Body.Close()
}

func (c *call) Usable(stored httpResponse, age time.Duration) bool {
	asked := parseCacheControl(c.req.Header["Cache-Control"])
	if asked.noCache || age > asked.staleIfError {
		return false
	}
	// The response's directives are judged now, so that a change of options covers
	// what is already stored.
	h := c.headerOf(&stored)
	cc := parseCacheControl(h["Cache-Control"])
	if age >= c.t.ageLimit(&cc, h) {
		if age < cc.ageLimit(!c.t.keyer.perUser, true)-upstreamAge(h) {
			c.t.engine.Skip(skipCacheControl.Reason, skipCacheControl.Advice)
		}
		return false
	}
	return bytes.Equal(stored.Vary, c.t.keyer.varyHash(c.req, h["Vary"]))
}

func (c *call) headerOf(stored *httpResponse) http.Header {
	if c.storedHeader == nil || c.storedText != stored.Header {
		c.storedText, c.storedHeader = stored.Header, stored.header()
	}
	return c.storedHeader
}

func (c *call) Fetch(ctx context.Context, timeout time.Duration) answer {
	c.exchange = new(exchange)
	if err := c.send(ctx, c.t.next, c.req, c.reqBody, timeout); err != nil {
		return failure(err)
	}
	if timeout == 0 { // the mode is off: hold nothing back
		c.leaveLive(c.resp.Body)
		if outcome := statusOutcome(c.resp); outcome != classify.Good {
			return answer{Err: &StatusError{c.resp.StatusCode}, Outcome: outcome}
		}
		return answer{Outcome: classify.Good, Effect: adapter.Keep}
	}
	return c.judge(ctx)
}

// failure is the answer for a request that got no response. The error may carry
// the status of another server, such as one that refused a token, or an inner
// transport's mark; that forbids a fallback, but says nothing about whether the
// resource is gone.
func failure(err error) answer {
	outcome := classify.Outcome(middleware.Classify(&url.Error{Err: err}))
	if outcome == classify.Gone {
		outcome = classify.Rejected
	}
	return answer{Err: err, Outcome: outcome}
}

// judge reads as much of the response as is needed to tell what it means.
func (c *call) judge(ctx context.Context) answer {
	t, resp := c.t, c.resp
	outcome := statusOutcome(resp)
	cc := parseCacheControl(resp.Header["Cache-Control"])
	var unsaved *skip
	if outcome == classify.Good {
		unsaved = c.screen(&cc)
	}

	var body []byte
	var err error
	toSave := outcome == classify.Good && unsaved == nil && resp.StatusCode != http.StatusNotModified
	toClassify := t.opts.Classify != nil && !isStream(resp) && resp.StatusCode >= http.StatusOK
	switch {
	case toSave || toClassify:
		body, err = c.readAhead(t.opts.MaxBodyBytes, t.opts.MaxBodyTime)
	case c.lift() || outcome != classify.Good:
		c.leaveLive(resp.Body)
	default:
		err = errTimeout
	}
	if t.opts.Classify != nil {
		if verdict := classify.Outcome(t.opts.Classify(resp, body)); verdict != classify.Unknown {
			if outcome != classify.Good {
				unsaved = skipStatus
			}
			outcome = verdict
		}
	}

	switch {
	case outcome != classify.Good:
		return answer{Err: &StatusError{resp.StatusCode}, Outcome: outcome}
	case errors.Is(err, errQuiet):
		// With nothing stored the caller gets the response, and can wait on.
		return answer{Err: errTimeout, Outcome: classify.Outage}
	case errors.Is(err, errTooLarge):
		unsaved = cmp.Or(unsaved, skipSize)
	case errors.Is(err, errTooSlow):
		unsaved = cmp.Or(unsaved, skipSlow)
	case err != nil:
		return answer{Err: c.abort(err), Outcome: classify.Outage}
	case unsaved != nil:
	case resp.StatusCode == http.StatusNotModified:
		return c.renew(ctx)
	case len(resp.Trailer) > 0:
		unsaved = skipTrailer
	case !vouchedFor(resp, body):
		unsaved = skipUndelimited
	}
	if unsaved != nil {
		return answer{Outcome: classify.Good, Effect: unsaved.effect, Unsaved: &unsaved.Unsaved}
	}
	return answer{Outcome: classify.Good, Value: httpResponse{
		Status: int16(resp.StatusCode),
		Header: borrow(appendHeader(c.key[len(c.key):], resp.Header, t.saved, cc.withheld)),
		Body:   borrow(body),
		Vary:   t.keyer.varyHash(c.req, resp.Header["Vary"]),
	}}
}

func statusOutcome(resp *http.Response) classify.Outcome {
	switch outcome := classify.Status(resp.StatusCode, resp.Header); {
	case savedStatus(resp.StatusCode), resp.StatusCode == http.StatusNotModified:
		return classify.Good
	case outcome == classify.Unknown:
		return classify.Outage
	default:
		return outcome
	}
}

// screen says why a good response cannot be saved, if its head already shows it.
func (c *call) screen(cc *cacheControl) *skip {
	resp := c.resp
	switch {
	case !savedStatus(resp.StatusCode) && resp.StatusCode != http.StatusNotModified:
		return skipStatus
	case isStream(resp):
		return skipStream
	case diverted(c.req, resp.Request):
		return skipDiverted
	}
	if what := c.t.keyer.unseen(c.req, c.target, c.key[c.resourceEnd:], resp.Request); what != "" {
		return skipUnseen(what)
	}
	return c.t.forbidden(c.req, resp.Header, cc)
}

// renew answers a 304: if it confirms the stored response, that is saved anew.
func (c *call) renew(ctx context.Context) answer {
	stored, ok := c.t.engine.Stored(ctx, c)
	h := stored.header()
	if !ok || !confirms(c.req, c.resp.Header, h) || !bytes.Equal(stored.Vary, c.t.keyer.varyHash(c.req, h["Vary"])) {
		return answer{Outcome: classify.Good, Effect: adapter.Keep}
	}
	return answer{Outcome: classify.Good, Value: stored}
}
