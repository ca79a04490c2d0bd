package httpserver

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/lastgood/lastgood/middleware"
)

// Handler returns next with its responses marked if any call under the request's context, through any adapter, was
// given a stored answer. Age is that of the oldest one, in seconds, and Cache-Status gains "lastgood; hit" (RFC 9211).
//
// Only calls that return before next starts its response can count. The [http.ResponseWriter] keeps its optional
// interfaces, such as [http.Flusher].
func Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, tracker := middleware.Track(r.Context())
		m := &marker{w: w, tracker: tracker}
		tracked := r.WithContext(ctx)
		next.ServeHTTP(httpsnoop.Wrap(w, m.hooks()), tracked)
		m.mark() // next may have written nothing
		// The server removes a form's temporary files, and telemetry reads the route, through the request that it made.
		r.MultipartForm, r.Pattern = tracked.MultipartForm, tracked.Pattern
	})
}

// marker adds the headers just before they are sent.
type marker struct {
	w       http.ResponseWriter
	tracker *middleware.Tracker
	sent    bool
}

func (m *marker) mark() {
	if m.sent {
		return
	}
	m.sent = true
	if !m.tracker.FellBack() {
		return
	}
	// A proxy has copied the headers of a response that may be marked already.
	h := m.w.Header()
	age := int64(m.tracker.Age() / time.Second)
	if copied, err := strconv.ParseInt(h.Get("Age"), 10, 64); err != nil || copied < age {
		h.Set("Age", strconv.FormatInt(age, 10))
	}
	if !slices.ContainsFunc(h.Values("Cache-Status"), func(v string) bool { return strings.Contains(v, "lastgood;") }) {
		h.Add("Cache-Status", "lastgood; hit")
	}
}

func (m *marker) hooks() httpsnoop.Hooks {
	return httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) {
				if code >= http.StatusOK { // an informational response comes before the real one
					m.mark()
				}
				next(code)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				m.mark()
				return next(p)
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(src io.Reader) (int64, error) {
				m.mark()
				return next(src)
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() {
				m.mark()
				next()
			}
		},
	}
}
