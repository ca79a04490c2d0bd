package outagematrix

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
)

const keys = 20

// trial is one stack in front of one backend.
type trial struct {
	t       *testing.T
	server  *httptest.Server
	handler atomic.Pointer[http.HandlerFunc]
	client
	restart func()
}

func answer(edition, path string) string { return strings.Repeat(edition+path+"\n", 100) }

func healthy(edition string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answer(edition, r.URL.Path)) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func halfThen(then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := answer("new", r.URL.Path)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = io.WriteString(w, body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		then(w, r)
	}
}

func (tr *trial) serve(h http.HandlerFunc) { tr.handler.Store(&h) }

// ask asks for every key at once, and counts the answers of that edition.
func (tr *trial) ask(edition string) int {
	var right atomic.Int32
	var wg sync.WaitGroup
	for i := range keys {
		wg.Go(func() {
			path := "/" + strconv.Itoa(i)
			if body, err := tr.get(tr.t.Context(), tr.server.URL+path); err == nil && body == answer(edition, path) {
				right.Add(1)
			}
		})
	}
	wg.Wait()
	return int(right.Load())
}

var rows = []struct {
	name   string
	inject func(*trial)
	want   string // the edition that is the right answer afterwards
}{
	{"connection refused", func(tr *trial) { tr.server.Close() }, "old"},
	{"cut body", func(tr *trial) {
		tr.serve(halfThen(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	}, "old"},
	{"stalled body", func(tr *trial) { tr.serve(halfThen(hang)) }, "old"},
	{"429, then 503", func(tr *trial) {
		tr.serve(status(429))
		tr.ask("old")
		tr.serve(status(503))
	}, "old"},
	{"restart during the outage", func(tr *trial) {
		tr.serve(status(503))
		tr.ask("old")
		tr.restart()
	}, "old"},
	{"cancellations, backend healthy (fresh answers)", func(tr *trial) {
		for range keys {
			ctx, cancel := context.WithCancel(tr.t.Context())
			tr.serve(func(w http.ResponseWriter, r *http.Request) { cancel(); hang(w, r) })
			_, _ = tr.get(ctx, tr.server.URL+"/0")
			cancel()
		}
		tr.serve(healthy("new"))
	}, "new"},
}

func newTrial(t *testing.T, start func(string, http.RoundTripper) (client, error)) *trial {
	tr, dir := &trial{t: t}, t.TempDir()
	tr.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// httpcache falls back only when told to. The others need no such header.
		w.Header().Set("Cache-Control", "max-age=0, stale-if-error=86400")
		(*tr.handler.Load())(w, r)
	}))
	t.Cleanup(tr.server.Close)
	stop := func() {
		if tr.stop != nil {
			if err := tr.stop(); err != nil {
				t.Error(err)
			}
		}
	}
	tr.restart = func() {
		stop()
		var err error
		if tr.client, err = start(dir, tr.server.Client().Transport); err != nil {
			t.Fatal(err)
		}
	}
	tr.restart()
	t.Cleanup(stop)
	return tr
}

func TestOutageMatrix(t *testing.T) {
	answered := make([][]int, len(rows))
	var wg sync.WaitGroup // several rows wait out a timeout, so all run at once
	for i, row := range rows {
		answered[i] = make([]int, len(stacks))
		for j, stack := range stacks {
			wg.Go(func() {
				t.Run(row.name+"/"+stack.name, func(t *testing.T) {
					tr := newTrial(t, stack.start)
					tr.serve(healthy("old"))
					if n := tr.ask("old"); n != keys {
						t.Fatalf("answered %d of %d keys before the outage", n, keys)
					}
					row.inject(tr)
					if answered[i][j] = tr.ask(row.want); stack.name == "lastgood" && answered[i][j] != keys {
						t.Errorf("answered %d of %d keys", answered[i][j], keys)
					}
				})
			})
		}
	}
	wg.Wait()

	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	fmt.Fprint(w, "keys seen before that are answered")
	for _, stack := range stacks {
		fmt.Fprint(w, "\t", stack.name)
	}
	for i, row := range rows {
		fmt.Fprint(w, "\n", row.name)
		for _, n := range answered[i] {
			fmt.Fprintf(w, "\t%d%%", 100*n/keys)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + table.String())
}
