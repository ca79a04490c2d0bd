package httpclient

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lastgood/lastgood/httpclient/headers"
)

// request is a copy of what a caller asked for. Stored answers are judged against it while the backend call runs, when
// the http.Request itself is not safe to read: some inner transports edit it in place.
type request struct {
	method, host string
	url          url.URL
	body         []byte
	fields       []field  // sorted by name
	values       []string // backs the fields' values
}

// A field is a header that has at least one value.
type field struct {
	*headers.Rule
	name    string // as in the map, where it need not be canonical
	values  []string
	relayed bool // a server received it, so a stranger wrote it
}

// copyFrom fills r from req, reusing its slices.
func (r *request) copyFrom(req *http.Request, body []byte, rules *headers.Rules) {
	r.method, r.host, r.url, r.body = methodOf(req), cmp.Or(req.Host, req.URL.Host), *req.URL, body
	r.fields, r.values = r.fields[:0], r.values[:0]
	for name, values := range req.Header {
		if len(values) > 0 {
			r.values = append(r.values, values...)
			copied := slices.Clip(r.values[len(r.values)-len(values):])
			r.fields = append(r.fields, field{rules.Of(name), name, copied, req.RemoteAddr != ""})
		}
	}
	slices.SortFunc(r.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
}

// clone returns a copy that outlasts the reuse of r's slices.
func (r *request) clone() *request {
	c := *r
	c.fields, c.values = slices.Clone(r.fields), nil
	for i := range c.fields {
		c.fields[i].values = slices.Clip(slices.Clone(c.fields[i].values))
	}
	return &c
}

// emptied returns a request that keeps only r's room.
func (r *request) emptied() request {
	clear(r.fields)
	clear(r.values)
	return request{fields: r.fields[:0], values: r.values[:0]}
}

// header returns the values of the header with a canonical name, however the caller spelled it.
func (r *request) header(canonical string) []string {
	var values []string
	for i := range r.fields {
		if f := &r.fields[i]; f.Canonical == canonical {
			if values == nil {
				values = f.values
			} else {
				values = append(values, f.values...)
			}
		}
	}
	return values
}

// hasHeaders reports whether h holds exactly r's headers.
func (r *request) hasHeaders(h http.Header) bool {
	return len(h) == len(r.fields) &&
		!slices.ContainsFunc(r.fields, func(f field) bool { return !slices.Equal(f.values, h[f.name]) })
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }
