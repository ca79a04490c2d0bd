//go:build unix

package httpbench

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gregjones/httpcache"
	"github.com/gregjones/httpcache/diskcache"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/bench/measure"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

const (
	hotKeys = 64
	workers = 16
	// These make httpcache ask the backend every time, and fall back on an error.
	cacheControl = "max-age=0, stale-if-error=86400"
)

var sizes = []struct {
	name  string
	bytes int
}{{"1KB", 1 << 10}, {"3KB", 3 << 10}, {"100KB", 100 << 10}}

// A contender wraps a backend, and returns a func that waits for its writes.
type contender struct {
	name string
	wrap func(b *testing.B, next http.RoundTripper) (rt http.RoundTripper, flush func())
}

var lastgood = contender{"lastgood", func(b *testing.B, next http.RoundTripper) (http.RoundTripper, func()) {
	db, err := sqlite.Open(filepath.Join(b.TempDir(), "bench.db"), nil)
	testrig.Check(b, err)
	cache, err := middleware.New(db, &middleware.Options{MemoryBytes: 64 << 20, Logger: slog.New(slog.DiscardHandler)})
	testrig.Check(b, err)
	rt, err := httpclient.New(cache, "bench", middleware.Shared(), next, nil)
	testrig.Check(b, err)
	testrig.Check(b, cache.Init(b.Context()))
	b.Cleanup(func() {
		if skipped := cache.Stats().Methods["bench"].Skipped; len(skipped) > 0 {
			b.Errorf("lastgood left work undone: %v", skipped)
		}
		testrig.Check(b, cache.Close())
	})
	return rt, func() { testrig.Check(b, cache.Flush(b.Context())) }
}}

func peer(newCache func(*testing.B) httpcache.Cache) contender {
	return contender{"httpcache", func(b *testing.B, next http.RoundTripper) (http.RoundTripper, func()) {
		return &httpcache.Transport{Transport: withTimeout{next}, Cache: newCache(b), MarkCachedResponses: true}, func() {}
	}}
}

var (
	inMemory = peer(func(*testing.B) httpcache.Cache { return httpcache.NewMemoryCache() })
	onDisk   = peer(func(b *testing.B) httpcache.Cache { return diskcache.New(b.TempDir()) })
)

// withTimeout gives the peer the timeout that lastgood has by default.
type withTimeout struct{ next http.RoundTripper }

func (t withTimeout) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), 5*time.Second)
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	resp.Body = cancelOnClose{resp.Body, cancel}
	return resp, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel func()
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}

// backend answers in process, so that only the transports are measured.
type backend struct {
	bodies   [][]byte
	date     string
	requests atomic.Uint64
	declared bool // the length is known
	down     bool
}

// newBackend makes one whose JSON body is never that of the last call for a key,
// unless it is steady. The bodies differ only at the end, the worst case for a
// comparison.
func newBackend(size int, steady bool) *backend {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	text := base64.StdEncoding.EncodeToString(noise)[:size-len(`{"text":"","version":10}`)]
	versions := 67 // which shares no factor with hotKeys
	if steady {
		versions = 1
	}
	be := &backend{date: time.Now().UTC().Format(http.TimeFormat)}
	for i := range versions {
		be.bodies = append(be.bodies, fmt.Appendf(nil, `{"text":"%s","version":%d}`, text, 10+i))
	}
	return be
}

func (be *backend) next() []byte { return be.bodies[be.requests.Add(1)%uint64(len(be.bodies))] }

var errRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

func (be *backend) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-req.Context().Done(): // as every real transport watches it
		return nil, req.Context().Err()
	default:
	}
	if be.down {
		return nil, errRefused
	}
	body := be.next()
	length := int64(len(body))
	if !be.declared {
		length = -1
	}
	return &http.Response{
		Status: "200 OK", StatusCode: http.StatusOK, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        http.Header{"Content-Type": {"application/json"}, "Cache-Control": {cacheControl}, "Date": {be.date}},
		Body:          io.NopCloser(bytes.NewReader(body)),
		ContentLength: length,
		Request:       req,
	}, nil
}

func (be *backend) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	body := be.next()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", cacheControl)
	w.Header().Set("Transfer-Encoding", "chunked")
	_, _ = w.Write(body)
}

// caller is one goroutine's requests and read buffer.
type caller struct {
	rt       http.RoundTripper
	requests []*http.Request
	buf      []byte
	size, n  int
}

func newCaller(b *testing.B, rt http.RoundTripper, base string, size int) *caller {
	c := &caller{rt: rt, buf: make([]byte, 32<<10), size: size, n: rand.N(hotKeys)}
	ctx, cancel := context.WithCancel(context.Background())
	b.Cleanup(cancel)
	for i := range hotKeys {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/v1/offers/"+strconv.Itoa(i)+"?lang=en", nil)
		testrig.Check(b, err)
		req.Header.Set("Accept", "application/json")
		req.Header.Set("User-Agent", "bench")
		c.requests = append(c.requests, req)
	}
	return c
}

func (c *caller) call() error {
	c.n++
	resp, err := c.rt.RoundTrip(c.requests[c.n%hotKeys])
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	total := 0
	for n := 0; err == nil; total += n {
		n, err = resp.Body.Read(c.buf)
	}
	if !errors.Is(err, io.EOF) || resp.StatusCode != http.StatusOK || total != c.size {
		return errors.Join(errors.New("not the whole answer"), err)
	}
	return nil
}

func (c *caller) warm(b *testing.B) {
	for range hotKeys {
		testrig.Check(b, c.call())
	}
}

type scenario struct{ steady, declared, down, parallel bool }

func (s scenario) run(b *testing.B) {
	const base = "http://backend.test"
	for _, size := range sizes {
		for _, who := range []contender{lastgood, inMemory} {
			b.Run(size.name+"/"+who.name, func(b *testing.B) {
				be := newBackend(size.bytes, s.steady)
				be.declared = s.declared
				rt, flush := who.wrap(b, be)
				c := newCaller(b, rt, base, size.bytes)
				c.warm(b)
				flush()
				be.down = s.down
				b.ReportAllocs()
				b.ResetTimer()
				defer measure.CPU(b)()
				if s.parallel {
					b.RunParallel(func(pb *testing.PB) {
						for c := newCaller(b, rt, base, size.bytes); pb.Next(); {
							if err := c.call(); err != nil {
								b.Error(err)
							}
						}
					})
				} else {
					for range b.N { //nolint:modernize // b.Loop would stop the clock before the flush
						if err := c.call(); err != nil { // not testrig.Check, whose cost would be timed
							b.Fatal(err)
						}
					}
				}
				flush()
				b.StopTimer()
			})
		}
	}
}

func BenchmarkHealthy(b *testing.B)          { scenario{}.run(b) }
func BenchmarkHealthyParallel(b *testing.B)  { scenario{parallel: true}.run(b) }
func BenchmarkFallback(b *testing.B)         { scenario{down: true}.run(b) }
func BenchmarkFallbackParallel(b *testing.B) { scenario{down: true, parallel: true}.run(b) }

// These easier cases show what the length and the change each cost.
func BenchmarkDeclared(b *testing.B)       { scenario{declared: true}.run(b) }
func BenchmarkDeclaredSteady(b *testing.B) { scenario{declared: true, steady: true}.run(b) }

// BenchmarkLoopback has 16 workers call a real server, with both caches on disk, and
// reports the latency that they see. A bare transport shows the floor.
func BenchmarkLoopback(b *testing.B) {
	bare := contender{"bare", func(_ *testing.B, next http.RoundTripper) (http.RoundTripper, func()) { return next, func() {} }}
	for _, size := range sizes {
		for _, who := range []contender{lastgood, onDisk, bare} {
			b.Run(size.name+"/"+who.name, func(b *testing.B) {
				server := httptest.NewServer(newBackend(size.bytes, false))
				defer server.Close()
				next := &http.Transport{MaxIdleConnsPerHost: workers}
				defer next.CloseIdleConnections()
				rt, flush := who.wrap(b, next)
				callers := make([]*caller, workers)
				for i := range callers {
					callers[i] = newCaller(b, rt, server.URL, size.bytes)
				}
				callers[0].warm(b)
				flush()

				took := make([]time.Duration, b.N)
				var taken atomic.Int64
				var wg sync.WaitGroup
				b.ResetTimer()
				defer measure.CPU(b)()
				for _, c := range callers {
					wg.Go(func() {
						for i := taken.Add(1); i <= int64(b.N); i = taken.Add(1) {
							began := time.Now()
							if err := c.call(); err != nil {
								b.Error(err)
								return
							}
							took[i-1] = time.Since(began)
						}
					})
				}
				wg.Wait()
				flush()
				b.StopTimer()
				slices.Sort(took)
				b.ReportMetric(float64(took[b.N/2]), "p50-ns")
				b.ReportMetric(float64(took[b.N*99/100]), "p99-ns")
			})
		}
	}
}
