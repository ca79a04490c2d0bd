package httpclient

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/lastgood/lastgood/httpclient/headers"
)

// httpResponse is the stored form of a response. Its name and fields are part of
// the stored format.
type httpResponse struct {
	Status int16
	// Header is "Name: value\n" lines, sorted by name. If it has Age, that is on top of the engine's age.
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

// appendHeader appends the stored form of the headers that may be replayed. Date is stored only where it is needed to
// tell the lifetime that Expires gives.
func appendHeader(dst []byte, h http.Header, rules *headers.Rules, cc *cacheControl) []byte {
	hopByHop := h["Connection"]
	names := make([]string, 0, 32)
	for name := range h {
		needed := name == "Date" && cc.maxAge == forever && len(h["Expires"]) > 0
		if name == "Age" {
			continue // the engine keeps it
		}
		if needed || rules.Of(name).Stored && !listHas(cc.withheld, name) && !listHas(hopByHop, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		// Only a made-up response can hold the characters that end a name or a line.
		if strings.IndexByte(name, ':') >= 0 || strings.IndexByte(name, '\n') >= 0 {
			continue
		}
		for _, v := range h[name] {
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

func (r *httpResponse) form() form { return formOf(int(r.Status), r.header(), []byte(r.Body)) }
