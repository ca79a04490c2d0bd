// Command bank runs three services on loopback: a mobile app, a go-kit service
// with lastgood in its endpoint chains, and a core banking system that fails.
// It writes their traces to a file for "lastgood traces" to explain.
//
//	go -C examples/bank run .
//	go run ./cmd/lastgood traces examples/bank/bank-traces.json
//
// With OTEL_EXPORTER_OTLP_ENDPOINT set it also exports traces and metrics over
// OTLP. service.go has all that a real service would need.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/otel"
)

func main() {
	store := flag.String("store", "", "where answers are saved: a file, or a postgres:// or cassandra:// URL (default: a temporary file)")
	traces := flag.String("traces", "bank-traces.json", "the trace `file` to write")
	phase := flag.Duration("phase", 1500*time.Millisecond, "how long each of the four phases lasts")
	timeout := flag.Duration("timeout", 300*time.Millisecond, "how long the bank waits for core banking")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *store, *traces, *phase, *timeout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	// The reader's shell is not in this folder when "go -C" runs the example.
	path, err := filepath.Abs(*traces)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("\nNow ask what happened:\n  go run ./cmd/lastgood traces %s --html report.html\n", path)
}

func run(ctx context.Context, out io.Writer, storeName, traceFile string, phase, timeout time.Duration) (err error) {
	if storeName == "" {
		dir, err := os.MkdirTemp("", "lastgood-bank-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // scratch files
		storeName = filepath.Join(dir, "lastgood.db")
	}
	tel, err := newTelemetry(ctx, traceFile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tel.shutdown()) }()

	core := &core{}
	coreServer := httptest.NewServer(core.handler(tel.service("core-banking")))
	defer coreServer.Close()

	tracers := tel.service("bank")
	observer, err := otel.New(&otel.Options{TracerProvider: tracers, MeterProvider: tel.meters})
	if err != nil {
		return err
	}
	store, err := storeurl.Open(storeName, true)
	if err != nil {
		return err
	}
	cache, err := middleware.New(store, &middleware.Options{MemoryBytes: 16 << 20, Observer: observer})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cache.Close()) }()
	service, err := newService(cache, coreServer.URL, timeout, tracers)
	if err != nil {
		return err
	}
	if err := cache.Init(ctx); err != nil {
		return err
	}
	bankServer := httptest.NewServer(service)
	defer bankServer.Close()

	return newApp(bankServer.URL, tel.service("mobile-app"), out).play(ctx, core, phase)
}
