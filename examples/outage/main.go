// Outage shows a client that goes on answering while its backend shows a maintenance page, is dead or is slow, even
// across the client's own restart.
//
// It starts a real HTTP backend on loopback, and asks it for exchange rates through a plain http.Client and through a
// wrapped one. It checks every answer, and exits with status 1 if one is wrong or missing.
//
//	go run ./examples/outage [-store PATH]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
)

const (
	usualDelay, slowDelay = 10 * time.Millisecond, 2 * time.Second

	// openFor is shorter than the default, to keep the demonstration brief.
	openFor = 500 * time.Millisecond
)

func main() {
	location := flag.String("store", "", "a file path, or a postgres:// or cassandra:// URL (default: a temporary file)")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "outage: unexpected argument %q: name the store with -store\n", flag.Arg(0))
		os.Exit(2)
	}
	slog.SetLogLoggerLevel(slog.LevelError) // the table tells what the log would
	if err := run(context.Background(), os.Stdout, *location); err != nil {
		fmt.Fprintln(os.Stderr, "outage:", err)
		os.Exit(1)
	}
}

type demo struct {
	out      io.Writer
	location string
	backend  backend

	cache     *middleware.Cache
	transport *httpclient.Transport

	newest                         map[string]int64 // the last edition that the backend gave, by currency
	asked, answered, plainAnswered int
}

// A step changes something, and then sends traffic for a while.
type step struct {
	event  string
	lasts  time.Duration
	change func() error // may be nil
}

func (d *demo) steps(ctx context.Context) []step {
	b := &d.backend
	return []step{
		{"backend is up", time.Second, nil},
		{"maintenance page", time.Second, func() error { b.maintenance.Store(true); return nil }},
		{"backend killed", time.Second, func() error { b.maintenance.Store(false); return b.kill() }},
		{"client restarted", time.Second, func() error { return d.restartClient(ctx) }},
		{"backend is back", 2 * time.Second, func() error { return b.start(ctx) }},
		{"still up", 2 * time.Second, nil},
		{"backend takes 2 s", 2 * time.Second, func() error { b.delay.Store(int64(slowDelay)); return nil }},
		{"still slow", 2 * time.Second, nil},
	}
}

func run(ctx context.Context, out io.Writer, location string) (err error) {
	if location == "" {
		dir, err := os.MkdirTemp("", "lastgood-outage")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // a temporary directory
		location = filepath.Join(dir, "lastgood.db")
	}
	d := &demo{out: out, location: location, newest: map[string]int64{}}
	d.backend.delay.Store(int64(usualDelay))
	if err := d.backend.start(ctx); err != nil {
		return err
	}
	defer d.backend.kill() //nolint:errcheck // the result is known by then
	if err := d.startClient(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cache.Close()) }()

	d.printHeading()
	for _, s := range d.steps(ctx) {
		if err := d.play(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.event, err)
		}
	}
	fmt.Fprintf(out, "\nAnswered without lastgood: %d of %d\nAnswered with lastgood:    %d of %d, each one checked\n",
		d.plainAnswered, d.asked, d.answered, d.asked)
	return nil
}

// startClient is all that an application has to do.
func (d *demo) startClient(ctx context.Context) error {
	db, err := storeurl.Open(d.location, true)
	if err != nil {
		return err
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		return errors.Join(err, db.Close())
	}
	transport, err := httpclient.New(cache, "rates", middleware.Shared(), http.DefaultTransport,
		&httpclient.Options{Breaker: &breaker.Options{OpenFor: openFor}})
	if err == nil {
		err = cache.Init(ctx)
	}
	if err != nil {
		return errors.Join(err, cache.Close())
	}
	d.cache, d.transport = cache, transport
	return nil
}

// restartClient keeps nothing but what is in the store.
func (d *demo) restartClient(ctx context.Context) error {
	if err := d.cache.Close(); err != nil {
		return err
	}
	return d.startClient(ctx)
}
