package sdkclients

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

// service is a server whose handler can be replaced.
type service struct {
	*httptest.Server
	handler atomic.Pointer[http.HandlerFunc]
}

func newService(t *testing.T, h http.HandlerFunc) *service {
	s := new(service)
	s.handle(h)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load())(w, r) }))
	t.Cleanup(s.Close)
	return s
}

func (s *service) handle(h http.HandlerFunc) { s.handler.Store(&h) }

var requestIDs atomic.Int64

// respond gives one response, typed as JSON unless header says otherwise. header is names and values in turn.
func respond(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Request-Id", fmt.Sprint("req_", requestIDs.Add(1)))
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func newCache(t *testing.T) (*middleware.Cache, *testrig.Log) {
	return testrig.NewCache(t, testrig.Must(sqlite.Open(filepath.Join(t.TempDir(), "test.db"), nil)), middleware.Options{})
}

// A read makes one call with an SDK, and sums up its answer.
type read func(context.Context) (string, error)

func (get read) want(t *testing.T, want string, fallback bool) {
	t.Helper()
	ctx, tracker := middleware.Track(t.Context())
	if got, err := get(ctx); got != want || err != nil || tracker.FellBack() != fallback {
		t.Fatalf("got %q, %v, fallback %t; want %q, fallback %t", got, err, tracker.FellBack(), want, fallback)
	}
}

func (get read) wantError(t *testing.T) {
	t.Helper()
	if got, err := get(t.Context()); err == nil {
		t.Fatalf("got %q, want an error", got)
	}
}

// survivesOutages asks a healthy service, and then wants the same answer through each kind of outage. The last leaves
// the service closed.
func (get read) survivesOutages(t *testing.T, s *service, want string) {
	t.Helper()
	healthy := *s.handler.Load()
	for _, outage := range []http.HandlerFunc{
		respond(http.StatusServiceUnavailable, ""),
		respond(http.StatusOK, "<html>Back soon</html>", "Content-Type", "text/html"),
	} {
		s.handle(healthy)
		get.want(t, want, false)
		s.handle(outage)
		get.want(t, want, true)
	}
	s.Close()
	get.want(t, want, true)
}
