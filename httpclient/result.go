package httpclient

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/middleware"
)

// StatusError is the Cause of a fallback that stands in for a response.
type StatusError struct {
	// StatusCode is the status that the backend answered with.
	StatusCode int
}

// Error names the status.
func (e *StatusError) Error() string {
	return "httpclient: the backend answered " + statusLine(e.StatusCode)
}

// ResultOf tells where a response came from. For one from the backend, whatever
// its status, only Origin is set. Unlike the Cache-Status header,
// which a server may have sent, it reports a fallback only if a [Transport] of
// this process served one. After redirects it speaks of the last hop;
// [middleware.Track] covers them all.
func ResultOf(resp *http.Response) middleware.Result {
	if resp != nil && resp.Request != nil {
		// The request may have been used again for another response.
		if r, ok := resp.Request.Context().Value(replayKey{}).(*replay); ok && &r.resp == resp {
			return r.result
		}
	}
	return middleware.Result{Origin: middleware.Backend}
}

type replayKey struct{}

// replay is a response made from a stored one. It is also the context of that
// response's Request, the one place for a mark that http.Client leaves alone.
type replay struct {
	context.Context
	result middleware.Result
	resp   http.Response
	req    http.Request
	marks  [2]string
	body   memoryBody
}

func (r *replay) Value(key any) any {
	if key == (replayKey{}) {
		return r
	}
	return r.Context.Value(key)
}

func newReplay(req *http.Request, stored *httpResponse, h http.Header, served adapter.Served) *http.Response {
	r := &replay{Context: req.Context(), result: middleware.Result{
		Origin: middleware.Fallback, Reason: middleware.Reason(served.Reason), Tier: middleware.Tier(served.Tier),
		State: served.State, Age: served.Age, Cause: served.Cause,
	}}
	r.req, r.body.unread = *req.WithContext(r), stored.Body
	r.resp = http.Response{
		Status:        statusLine(int(stored.Status)),
		StatusCode:    int(stored.Status),
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        h,
		Body:          &r.body,
		ContentLength: int64(len(stored.Body)),
		Request:       &r.req,
	}
	r.marks = [...]string{strconv.FormatInt(int64((served.Age+upstreamAge(h))/time.Second), 10), cacheStatus(served.Cause)}
	h["Age"], h["Cache-Status"] = r.marks[:1:1], r.marks[1:]
	return &r.resp
}

// upstreamAge is how old a response was when it arrived, by another cache's word.
func upstreamAge(h http.Header) time.Duration {
	if age := h["Age"]; len(age) > 0 {
		return seconds(age[0])
	}
	return 0
}

// cacheStatus follows RFC 9211, where a stale response that is used because the
// server cannot be reached is a hit.
func cacheStatus(cause error) string {
	if status, ok := cause.(*StatusError); ok { //nolint:errorlint // the engine hands back our own error
		return "lastgood; fwd=stale; fwd-status=" + strconv.Itoa(status.StatusCode)
	}
	return "lastgood; hit"
}

func statusLine(code int) string {
	if code == http.StatusOK {
		return "200 OK"
	}
	return strconv.Itoa(code) + " " + http.StatusText(code)
}
