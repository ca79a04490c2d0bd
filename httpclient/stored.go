package httpclient

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// savedHeaders are the response headers that are stored. Any other may describe
// the one exchange rather than the resource, or set state in the client.
var savedHeaders = []string{
	"Content-Type", "Content-Encoding", "Content-Language", "Content-Location", "Content-Disposition",
	"Content-Digest", "Repr-Digest", "Content-Md5", "Content-Security-Policy", "X-Content-Type-Options",
	"Etag", "Last-Modified", "Link", "Location",
	"Cache-Control", "Expires", "Vary", "Age",
}

// httpResponse is the stored form of a response. Its name and fields are part of
// the stored format.
type httpResponse struct {
	Status int16
	// Header is "Name: value\n" lines, sorted by name.
	//
	// Neither need be UTF-8, so both are stored as blobs. They are strings so that
	// a fallback can read the engine's bytes without a copy.
	Header string `lastgood:",blob"`
	Body   string `lastgood:",blob"`
	Vary   []byte // see keyer.varyHash
}

// borrow returns b as a string, without a copy. The string must be out of use
// before b changes: the engine has encoded an answer before its call returns, and
// a memoryBody lets go of its text when it gives the buffer back.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// appendHeader appends the stored form of the headers that may be saved.
func appendHeader(dst []byte, h http.Header, saved headerSet, withheld []string) []byte {
	names := make([]string, 0, 16)
	for name := range h {
		if saved[name] && !listHas(withheld, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		for _, v := range h[name] {
			// Only a made-up response can hold a newline, which would end the line.
			dst = append(append(append(append(dst, name...), ": "...), strings.ReplaceAll(v, "\n", " ")...), '\n')
		}
	}
	return dst
}

// header returns the stored headers in a new map, with Content-Length.
func (r *httpResponse) header() http.Header {
	n := strings.Count(r.Header, "\n") + 1
	h, values := make(http.Header, n+2), make([]string, 0, n)
	add := func(name, value string) {
		if earlier, ok := h[name]; ok {
			h[name] = append(earlier, value)
			return
		}
		values = append(values, value)
		h[name] = slices.Clip(values[len(values)-1:])
	}
	for line := range strings.Lines(r.Header) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		add(name, strings.TrimPrefix(value, " "))
	}
	if r.Status != http.StatusNoContent {
		add("Content-Length", strconv.Itoa(len(r.Body)))
	}
	return h
}
