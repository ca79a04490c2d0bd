package httpclient

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/lastgood/lastgood/internal/adapter"
)

// skip is a reason for not saving a good answer.
type skip struct {
	adapter.Unsaved
	effect adapter.Effect
}

func newSkip(reason, advice string, effect adapter.Effect) *skip {
	return &skip{adapter.Unsaved{Reason: reason, Advice: advice}, effect}
}

var (
	skipCacheControl = newSkip(
		"cache_control",
		"the response's Cache-Control (no-store, no-cache, must-revalidate, proxy-revalidate or s-maxage) rules out a stale copy: "+
			"if the backend sends that on everything and a stale answer is acceptable, set httpclient.Options.IgnoreNoStore",
		adapter.Remove,
	)
	skipPrivate = newSkip(
		"private",
		"the response is Cache-Control: private, and its key holds no user or credential: use middleware.PerUser",
		adapter.Remove,
	)
	skipVary = newSkip("vary_star", "the response has Vary: *, so it can answer no other request", adapter.Remove)
	skipSize = newSkip("body_too_large", "the body is larger than httpclient.Options.MaxBodyBytes: raise that to save it", adapter.Remove)
	skipSlow = newSkip(
		"body_too_slow",
		"the body was still arriving after httpclient.Options.MaxBodyTime: raise that to save it, or name streams in Options.Bypass",
		adapter.Keep,
	)
	skipUndelimited = newSkip(
		"body_undelimited",
		"only the closing of the connection ended the body, so it may have been cut: have the backend send Content-Length or chunks",
		adapter.Keep,
	)
	skipDiverted = newSkip(
		"inner_redirect",
		"an inner transport followed a temporary redirect, which may lead to a login page: leave redirects to the outer http.Client",
		adapter.Keep,
	)
	skipTrailer = newSkip("trailer", "the response has trailers, which are not stored", adapter.Keep)
	skipStatus  = newSkip("status", "only responses with status 200, 203, 204, 301 or 308 are saved", adapter.Keep)
	skipStream  = newSkip("stream", "the response is a stream", adapter.Keep)
)

func skipUnseen(what string) *skip {
	return newSkip(
		"inner_credentials",
		"an inner transport changed "+what+" after the key was made, so the answer may be personal: put that transport outside this one, "+
			"use middleware.PerUser, or, for a header that is the same for all callers, list it in httpclient.Options.IgnoreHeaders",
		adapter.Keep,
	)
}

func savedStatus(code int) bool {
	switch code {
	case http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent, http.StatusMovedPermanently, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// diverted reports whether an inner transport, as one built on an http.Client
// does, followed a temporary redirect on the way from asked to sent.
func diverted(asked, sent *http.Request) bool {
	for ; sent != nil && sent.Response != nil && sent.Response != asked.Response; sent = sent.Response.Request {
		if !savedStatus(sent.Response.StatusCode) {
			return true
		}
	}
	return false
}

// forbidden says why the response's headers rule out a stored copy, if they do.
func (t *Transport) forbidden(req *http.Request, h http.Header, cc *cacheControl) *skip {
	switch {
	case listHas(h["Vary"], "*"):
		return skipVary
	case cc.private && !t.keyer.perUser && !t.keyer.hasCredential(req):
		return skipPrivate
	case t.ageLimit(cc, h) <= 0:
		return skipCacheControl
	}
	return nil
}

// ageLimit is how long after its arrival a response may be served.
func (t *Transport) ageLimit(cc *cacheControl, h http.Header) time.Duration {
	return cc.ageLimit(!t.keyer.perUser, t.opts.IgnoreNoStore) - upstreamAge(h)
}

// streamTypes are prefixes of the media types whose bodies are read as they
// come, and may never end.
var streamTypes = []string{
	"text/event-stream", "multipart/x-mixed-replace", "application/grpc", "application/connect+",
	"application/x-ndjson", "application/ndjson", "application/jsonl", "application/json-seq", "application/stream+json",
	"application/vnd.amazon.eventstream", "application/vnd.docker.raw-stream", "application/vnd.docker.multiplexed-stream",
}

func isStream(resp *http.Response) bool {
	if resp.ContentLength > 0 {
		return false // a file of JSON lines, say
	}
	contentType := strings.ToLower(resp.Header.Get("Content-Type"))
	for _, prefix := range streamTypes {
		if strings.HasPrefix(contentType, prefix) {
			return true
		}
	}
	return strings.Contains(contentType, "stream=watch") || resp.Header.Get("X-Accel-Buffering") == "no"
}

// vouchedFor reports whether a body that was read to its end is known to be
// whole. One that ends by the closing of the connection looks whole when cut,
// unless its own format marks the end.
func vouchedFor(resp *http.Response, body []byte) bool {
	if resp.ProtoMajor != 1 || !resp.Close || resp.ContentLength >= 0 || len(resp.TransferEncoding) > 0 {
		return true
	}
	if resp.Uncompressed {
		return len(body) > 0 // gzip ends in a checksum, but reads no bytes as an empty stream
	}
	mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	// A number or a word could be the start of a longer one.
	composite := bytes.ContainsAny(body, "{[")
	return strings.HasSuffix(strings.TrimSpace(mediaType), "json") && composite && json.Valid(body)
}

// confirms reports whether a 304 vouches for the stored response with header
// stored. The 304's own validator decides, and failing that the one asked about.
func confirms(req *http.Request, notModified, stored http.Header) bool {
	for _, v := range [...]struct{ given, field string }{
		{notModified.Get("Etag"), "Etag"},
		{req.Header.Get("If-None-Match"), "Etag"},
		{notModified.Get("Last-Modified"), "Last-Modified"},
		{req.Header.Get("If-Modified-Since"), "Last-Modified"},
	} {
		if v.given != "" {
			return v.given == stored.Get(v.field)
		}
	}
	return false
}
