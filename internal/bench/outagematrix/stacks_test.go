package outagematrix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/gregjones/httpcache"
	"github.com/gregjones/httpcache/diskcache"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sony/gobreaker/v2"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

// The peers get lastgood's default timeout and threshold, and a disk if they can
// use one. They are otherwise at their defaults: both breakers, for instance, can
// be told not to count cancellations, and here are not.
const (
	callTimeout = 5 * time.Second
	failures    = 5
)

// client is one run of a process. What it keeps in dir survives a restart.
type client struct {
	get  func(ctx context.Context, url string) (string, error)
	stop func() error
}

var stacks = []struct {
	name  string
	start func(dir string, next http.RoundTripper) (client, error)
}{
	{"lastgood", startLastgood},
	{"gobreaker + httpcache", startHTTPCache},
	{"failsafe-go + golang-lru", startFailsafe},
}

func startLastgood(dir string, next http.RoundTripper) (client, error) {
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		return client{}, err
	}
	cache, err := middleware.New(db, &middleware.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return client{}, errors.Join(err, db.Close())
	}
	rt, err := httpclient.New(cache, "matrix", middleware.Shared(), next, nil)
	if err != nil {
		return client{}, errors.Join(err, cache.Close())
	}
	return client{getter(rt), cache.Close}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func startHTTPCache(dir string, next http.RoundTripper) (client, error) {
	cb := gobreaker.NewCircuitBreaker[*http.Response](gobreaker.Settings{ //nolint:bodyclose // a type argument, not a response
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failures },
	})
	timed := &http.Client{Transport: next, Timeout: callTimeout}
	rt := httpcache.NewTransport(diskcache.New(dir))
	rt.Transport = roundTripper(func(req *http.Request) (*http.Response, error) {
		return cb.Execute(func() (*http.Response, error) {
			resp, err := timed.Do(req)
			if err == nil && resp.StatusCode >= http.StatusInternalServerError {
				return nil, errors.Join(errors.New(resp.Status), resp.Body.Close())
			}
			return resp, err
		})
	})
	return client{getter(rt), func() error { return nil }}, nil
}

func startFailsafe(_ string, next http.RoundTripper) (client, error) {
	last, err := lru.New[string, string](1000)
	cb := circuitbreaker.NewBuilder[string]().WithFailureThreshold(failures).Build()
	limit := timeout.New[string](callTimeout)
	fetch := getter(next)
	get := func(ctx context.Context, url string) (string, error) {
		stored := fallback.NewWithFunc(func(e failsafe.Execution[string]) (string, error) {
			if body, ok := last.Get(url); ok {
				return body, nil
			}
			return "", e.LastError()
		})
		return failsafe.With[string](stored, cb, limit).WithContext(ctx).GetWithExecution(func(e failsafe.Execution[string]) (string, error) {
			body, err := fetch(e.Context(), url)
			if err == nil {
				last.Add(url, body)
			}
			return body, err
		})
	}
	return client{get, func() error { return nil }}, err
}

func getter(rt http.RoundTripper) func(context.Context, string) (string, error) {
	return func(ctx context.Context, url string) (string, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return "", err
		}
		resp, err := rt.RoundTrip(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK {
			return "", fmt.Errorf("status %d", resp.StatusCode)
		}
		body, err := io.ReadAll(resp.Body)
		return string(body), err
	}
}
