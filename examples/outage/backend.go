package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// backend is an HTTP server of made-up exchange rates.
type backend struct {
	addr        string
	server      *http.Server
	edition     atomic.Int64 // each edition has other rates
	delay       atomic.Int64 // of each answer, as a time.Duration
	maintenance atomic.Bool  // a page with status 200 stands in for every answer
}

// start listens on a free port, or on the same port as before.
func (b *backend) start(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(b.addr, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /rates/{currency}", b.serve)
	b.addr, b.server = listener.Addr().String(), &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go b.server.Serve(listener) //nolint:errcheck // it returns when killed
	return nil
}

func (b *backend) serve(w http.ResponseWriter, r *http.Request) {
	if b.maintenance.Load() {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, "<html><body>We will be back soon.</body></html>")
		return
	}
	select {
	case <-time.After(time.Duration(b.delay.Load())):
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, rate(r.PathValue("currency"), b.edition.Load()))
	case <-r.Context().Done():
	}
}

// kill closes the port and every connection at once.
func (b *backend) kill() error { return b.server.Close() }

func rate(currency string, edition int64) string {
	rate := float64(crc32.ChecksumIEEE([]byte(currency))%1000)/100 + float64(edition)/1000
	return fmt.Sprintf(`{"currency":%q,"rate":%.3f}`, currency, rate)
}
