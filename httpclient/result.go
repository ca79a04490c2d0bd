package httpclient

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lastgood/lastgood/middleware"
)

// StatusError is the Cause of a fallback that stands in for a response.
type StatusError struct {
	// StatusCode is the status that the backend answered with. It is 200 for a false success, and for GraphQL errors.
	StatusCode int
}

// Error names the status.
func (e *StatusError) Error() string {
	return "httpclient: the backend answered " + statusLine(e.StatusCode)
}

// ResultOf tells where a response came from. For one from the backend, whatever its status, only Origin is set, and Age
// if the response has that header. Unlike the Cache-Status header, which a server may have sent, it reports a fallback
// only if a [Transport] of this process served one. After redirects it speaks of the last hop; [middleware.Track] covers
// them all.
func ResultOf(resp *http.Response) middleware.Result {
	if resp == nil {
		return middleware.Result{Origin: middleware.Backend}
	}
	if resp.Request != nil {
		// The request may have been used again for another response.
		if r, ok := resp.Request.Context().Value(replayKey{}).(*replay); ok && &r.resp == resp {
			return r.result
		}
	}
	return middleware.Result{Origin: middleware.Backend, Age: ageHeader(resp.Header)}
}

type replayKey struct{}

// replay is a response made from a stored one. It is also the context of that response's Request, the one place for a
// mark that http.Client leaves alone.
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

// newReplay makes the response to req from a stored one and its header, which it takes over.
func newReplay(req *http.Request, asked *request, stored *httpResponse, h http.Header, result *middleware.Result) *http.Response {
	r := &replay{Context: req.Context(), result: *result}
	r.req, r.body.unread = *req.WithContext(r), stored.Body
	r.resp = http.Response{
		StatusCode:    int(stored.Status),
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        h,
		Body:          &r.body,
		ContentLength: int64(len(stored.Body)),
		Request:       &r.req,
	}
	if stored.Status < http.StatusMultipleChoices && notModified(asked, h) {
		r.resp.StatusCode, r.resp.ContentLength, r.resp.Body = http.StatusNotModified, 0, http.NoBody
		for _, name := range [...]string{"Content-Length", "Content-Type", "Content-Encoding", "Content-Digest", "Content-Md5"} {
			delete(h, name)
		}
	} else if asked.method == http.MethodHead {
		r.resp.Body = http.NoBody
	}
	r.resp.Status = statusLine(r.resp.StatusCode)
	r.marks = [...]string{strconv.FormatInt(int64(result.Age/time.Second), 10), cacheStatus(result.Cause)}
	h["Age"], h["Cache-Status"] = r.marks[:1:1], r.marks[1:]
	return &r.resp
}

// cacheName is how lastgood names itself in Cache-Status.
const cacheName = "lastgood"

// cacheStatus follows RFC 9211, where a stale response that is used because the server cannot be reached is a hit.
func cacheStatus(cause error) string {
	if status, ok := cause.(*StatusError); ok { //nolint:errorlint // the engine hands back our own error
		return cacheName + "; fwd=stale; fwd-status=" + strconv.Itoa(status.StatusCode)
	}
	return cacheName + "; hit"
}

// builtFromFallback reports whether a response says that the service behind it was answered by its own lastgood.
func builtFromFallback(h http.Header) bool {
	for member := range listItems(h["Cache-Status"]) {
		if strings.HasPrefix(member, cacheName+";") {
			return true
		}
	}
	return false
}

func statusLine(code int) string {
	if code == http.StatusOK {
		return "200 OK"
	}
	return strconv.Itoa(code) + " " + http.StatusText(code)
}
