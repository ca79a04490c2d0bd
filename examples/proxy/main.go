// Proxy is a reverse proxy that serves the last good answer while its backend is
// down. It is httputil.ReverseProxy with one field set.
//
//	go run ./examples/proxy -backend http://127.0.0.1:8000 -listen 127.0.0.1:8080 -store proxy.db
//
// On SIGTERM or an interrupt it finishes the requests in progress, writes what is
// pending to the store, and exits.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
)

const drainTimeout = 10 * time.Second

type config struct {
	backend, listen, store string
	transport              httpclient.Options
}

func main() {
	var c config
	flag.StringVar(&c.backend, "backend", "", "the backend's `URL`, such as http://127.0.0.1:8000 (required)")
	flag.StringVar(&c.listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.StringVar(&c.store, "store", "lastgood.db", "a file `path`, or a postgres:// or cassandra:// URL")
	flag.BoolVar(&c.transport.IgnoreNoStore, "ignore-no-store", false, "save answers even if their Cache-Control forbids it")
	for part, names := range map[string]*[]string{
		"header": &c.transport.IgnoreHeaders, "cookie": &c.transport.IgnoreCookies, "query": &c.transport.IgnoreQuery,
	} {
		usage := "leave the " + part + " with this `name` out of the key; never one that says who is asking (repeatable)"
		flag.Func("ignore-"+part, strings.Replace(usage, "query", "query parameter", 1), func(name string) error {
			*names = append(*names, name)
			return nil
		})
	}
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "proxy: unexpected argument %q: name the backend with -backend\n", flag.Arg(0))
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, &c); err != nil {
		fmt.Fprintln(os.Stderr, "proxy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c *config) (err error) {
	backend, err := url.Parse(c.backend)
	if err != nil || backend.Host == "" || backend.Scheme != "http" && backend.Scheme != "https" {
		return errors.New("-backend needs a URL that starts with http:// or https://, such as http://127.0.0.1:8000")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.listen)
	if err != nil {
		return err
	}
	defer listener.Close() //nolint:errcheck // the server has closed it unless set-up failed

	db, err := storeurl.Open(c.store, true)
	if err != nil {
		return err
	}
	cache, err := middleware.New(db, &middleware.Options{MemoryBytes: 64 << 20})
	if err != nil {
		return errors.Join(err, db.Close())
	}
	defer func() { err = errors.Join(err, cache.Close()) }()

	// Shared is safe here: Authorization, Cookie and any unknown header are in the key.
	transport, err := httpclient.New(cache, "proxy", middleware.Shared(), http.DefaultTransport, &c.transport)
	if err != nil {
		return err
	}
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		Handler: &httputil.ReverseProxy{
			Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(backend) },
			Transport: transport,
		},
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	fmt.Printf("serving %s on http://%s\n", backend.Redacted(), listener.Addr())

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if err := server.Shutdown(drain); err != nil {
		return errors.Join(fmt.Errorf("requests were still running after %v: %w", drainTimeout, err), server.Close())
	}
	return nil
}
