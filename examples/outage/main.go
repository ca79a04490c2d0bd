// Outage shows a client that goes on answering while its backend is dead, even
// across its own restart.
//
// It starts a real HTTP backend on loopback, and asks it for exchange rates
// through a plain http.Client and through a wrapped one. It checks every answer,
// and exits with status 1 if one is wrong or missing.
//
//	go run ./examples/outage [-store PATH]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/middleware"
)

// openFor is shorter than the default, to keep the demonstration brief.
const openFor = time.Second

var currencies = []string{"AUD", "BRL", "CAD", "CHF", "CNY", "GBP", "INR", "JPY", "SEK", "USD"}

func main() {
	location := flag.String("store", "", "a file path, or a postgres:// or cassandra:// URL (default: a temporary file)")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "outage: unexpected argument %q: name the store with -store\n", flag.Arg(0))
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, *location); err != nil {
		fmt.Fprintln(os.Stderr, "outage:", err)
		os.Exit(1)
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
	d := &demo{out: out, location: location, lastGood: map[string]string{}}
	if err := d.backend.start(ctx); err != nil {
		return err
	}
	defer d.backend.kill() //nolint:errcheck // the result is known by then
	if err := d.startClient(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cache.Close()) }()

	fmt.Fprintf(out, "Each step asks for %d exchange rates, which change from step to step.\n\n", len(currencies))
	fmt.Fprintf(out, rowFormat, "time", "event", "plain", "lastgood", "origin", "age", "breaker")
	d.began = time.Now()
	for _, step := range []struct {
		event string
		do    func(context.Context) error
	}{
		{"backend is up", pause(0)},
		{"still up", pause(openFor / 2)},
		{"backend killed", func(context.Context) error { return d.backend.kill() }},
		{"still down", pause(openFor / 2)},
		{"client restarted", d.restartClient},
		{"still down", pause(openFor / 2)},
		{"backend is back", d.backend.start},
		{"probe is due", pause(2 * openFor)},
	} {
		if err := step.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.event, err)
		}
		if err := d.askAll(ctx, step.event); err != nil {
			return fmt.Errorf("%s: %w", step.event, err)
		}
	}
	fmt.Fprintf(out, "\nAnswered without lastgood: %s\nAnswered with lastgood:    %s, each one checked\n",
		share(d.plainAnswered, d.asked), share(d.answered, d.asked))
	return nil
}

const rowFormat = "%5s  %-17s %6s %9s  %-9s %5s  %s\n"

type demo struct {
	out      io.Writer
	location string
	backend  backend
	began    time.Time

	cache     *middleware.Cache
	transport *httpclient.Transport

	lastGood                       map[string]string // by currency
	asked, answered, plainAnswered int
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

// askAll asks for every rate through both clients, and prints one row.
func (d *demo) askAll(ctx context.Context, event string) error {
	d.backend.edition.Add(1)
	var plain, wrapped, fallbacks int
	var oldest time.Duration
	for _, currency := range currencies {
		url := "http://" + d.backend.addr + "/rates/" + currency
		if _, _, err := get(ctx, http.DefaultTransport, url); err == nil {
			plain++
		}
		body, res, err := get(ctx, d.transport, url)
		if err != nil {
			return err
		}
		if res.Origin == middleware.Fallback {
			fallbacks++
			oldest = max(oldest, res.Age)
		} else {
			d.lastGood[currency] = d.backend.rate(currency)
		}
		if want := d.lastGood[currency]; body != want {
			return fmt.Errorf("wrong answer for %s: got %s, want %s", currency, body, want)
		}
		wrapped++
	}
	d.asked, d.answered, d.plainAnswered = d.asked+len(currencies), d.answered+wrapped, d.plainAnswered+plain

	origin, age := "backend", "-"
	if fallbacks > 0 {
		origin, age = "fallback", seconds(oldest)
		if fallbacks < wrapped {
			origin = "both"
		}
	}
	of := func(n int) string { return fmt.Sprintf("%d/%d", n, len(currencies)) }
	fmt.Fprintf(d.out, rowFormat, seconds(time.Since(d.began)), event, of(plain), of(wrapped), origin, age, d.transport.Breaker(d.backend.addr).State())
	return nil
}

func get(ctx context.Context, transport http.RoundTripper, url string) (string, middleware.Result, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", middleware.Result{}, err
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return "", middleware.Result{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, resp.Status)
	}
	return string(body), httpclient.ResultOf(resp), err
}

func pause(d time.Duration) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(d)
		return nil
	}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

func share(n, total int) string { return fmt.Sprintf("%d of %d (%d%%)", n, total, 100*n/total) }
