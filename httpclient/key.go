package httpclient

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// unkeyedHeaders are the request headers that cannot change whose answer it is.
// Every other header is in the key: internal APIs send API keys and tenants in
// headers of their own, without Vary, and an unknown header must cost a miss
// rather than a leak. Changing this list orphans stored answers.
var unkeyedHeaders = []string{
	// Tracing and request ids.
	"Traceparent", "Tracestate", "B3", "X-B3-Traceid", "X-B3-Spanid", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Flags",
	"Uber-Trace-Id", "X-Amzn-Trace-Id", "X-Cloud-Trace-Context", "Sentry-Trace",
	"X-Datadog-Trace-Id", "X-Datadog-Parent-Id", "X-Datadog-Sampling-Priority", "X-Datadog-Tags",
	"X-Request-Id", "Request-Id", "X-Correlation-Id",
	"User-Agent", "Date",
	// Hop by hop.
	"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Content-Length",
	// Validators and cache directives. If-Match and If-Unmodified-Since stay in
	// the key, since they ask for one version and no other.
	"If-None-Match", "If-Modified-Since", "Cache-Control", "Pragma",
}

// credentialHeaders make a request personal enough for a private response.
var credentialHeaders = []string{"Authorization", "Cookie", "X-Api-Key"}

type headerSet map[string]bool

func newHeaderSet(lists ...[]string) headerSet {
	set := headerSet{}
	for _, name := range slices.Concat(lists...) {
		set[http.CanonicalHeaderKey(name)] = true
	}
	return set
}

// keyer turns requests into keys. The bytes are part of the stored format.
type keyer struct {
	perUser bool
	unkeyed headerSet
}

func newKeyer(perUser bool, ignored []string) keyer {
	var replacedByUser []string
	if perUser {
		replacedByUser = []string{"Authorization", "Cookie"}
	}
	return keyer{perUser, newHeaderSet(unkeyedHeaders, ignored, replacedByUser)}
}

func (k *keyer) keyed(name string) bool { return !k.unkeyed[http.CanonicalHeaderKey(name)] }

func appendPart[T string | []byte](dst []byte, part T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}

func appendValues(dst []byte, values []string) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(values)))
	for _, v := range values {
		dst = appendPart(dst, v)
	}
	return dst
}

// appendResource appends what is asked for. The Host header is there beside the
// URL's host because behind a reverse proxy it names the tenant.
func appendResource(dst []byte, method string, req *http.Request, body []byte) []byte {
	u := req.URL
	for _, part := range [...]string{method, u.Scheme, u.Host, cmp.Or(req.Host, u.Host), u.Opaque, cmp.Or(u.EscapedPath(), "/"), u.RawQuery} {
		dst = appendPart(dst, part)
	}
	return appendPart(dst, body)
}

// appendVariant appends who asks, and for which form of the resource.
func (k *keyer) appendVariant(dst []byte, req *http.Request) []byte {
	dst = appendPart(dst, k.userinfo(req))
	type field struct {
		name   string
		values []string
	}
	fields := make([]field, 0, 16)
	for name, values := range req.Header {
		if len(values) > 0 && k.keyed(name) {
			fields = append(fields, field{name, values})
		}
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	for _, f := range fields {
		dst = appendValues(appendPart(dst, f.name), f.values)
	}
	return dst
}

// userinfo returns the URL's credentials, which are keyed as Authorization is.
func (k *keyer) userinfo(req *http.Request) string {
	if req.URL.User == nil || k.unkeyed["Authorization"] {
		return ""
	}
	return req.URL.User.String()
}

func (k *keyer) hasCredential(req *http.Request) bool {
	return k.userinfo(req) != "" || slices.ContainsFunc(credentialHeaders, func(name string) bool {
		return req.Header.Get(name) != "" && k.keyed(name)
	})
}

// parts names the parts of a request's key.
func (k *keyer) parts(req *http.Request, body []byte) map[string]string {
	parts := map[string]string{"URL host": req.URL.Host + " " + req.Host, "URL path": req.URL.Path}
	for name, values := range req.URL.Query() {
		parts["query parameter "+name] = strings.Join(values, "\n")
	}
	for name, values := range req.Header {
		if k.keyed(name) {
			parts["header "+name] = strings.Join(values, "\n")
		}
	}
	if len(body) > 0 {
		parts["request body"] = string(body)
	}
	return parts
}

// target is the part of a resource that an inner transport might make personal.
// The URL's host is not in it, since balancers change that.
type target struct {
	host, path, query string
	bodyLength        int64
}

func targetOf(req *http.Request, body []byte) target {
	return target{cmp.Or(req.Host, req.URL.Host), req.URL.Path, req.URL.RawQuery, int64(len(body))}
}

// unseen names something that an inner transport put in the request that it
// sent, and that should have been in the key. It returns "" if there is nothing.
// The target and the variant are those of asked before it was sent, since some
// transports change a request in place.
func (k *keyer) unseen(asked *http.Request, to target, variant []byte, sent *http.Request) string {
	if k.perUser || sent == nil || sent.URL == nil {
		return ""
	}
	switch {
	case sent.URL.RawQuery != to.query:
		return "the query"
	case cmp.Or(sent.URL.Path, "/") != cmp.Or(to.path, "/"):
		return "the path"
	case sent.Host != "" && sent.Host != to.host && sent.Host != sent.URL.Host:
		return "the Host"
	case sent.ContentLength > 0 && sent.ContentLength != to.bodyLength:
		return "the body"
	case bytes.Equal(variant, k.appendVariant(make([]byte, 0, 512), sent)):
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(sent.Header)) {
		if k.keyed(name) && !slices.Equal(sent.Header[name], asked.Header[name]) {
			return "the header " + name
		}
	}
	return "the headers"
}

// varyHash hashes the request headers that Vary names and the key leaves out. It
// returns nil if there are none. Under PerUser a new token is the same user, so
// Authorization is never hashed.
func (k *keyer) varyHash(req *http.Request, vary []string) []byte {
	var buf []byte
	for name := range listItems(vary) {
		if k.keyed(name) || k.perUser && strings.EqualFold(name, "Authorization") {
			continue
		}
		buf = appendPart(buf, name)
		// Keys set directly in the map need not be canonical.
		for _, sent := range slices.Sorted(maps.Keys(req.Header)) {
			if strings.EqualFold(sent, name) {
				buf = appendValues(buf, req.Header[sent])
			}
		}
	}
	if buf == nil {
		return nil
	}
	sum := sha256.Sum256(buf)
	return sum[:16]
}
