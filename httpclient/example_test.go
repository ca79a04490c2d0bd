package httpclient_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		panic(err)
	}
	defer cache.Close() //nolint:errcheck // an example

	transport, err := httpclient.New(cache, "catalog", middleware.Shared(), http.DefaultTransport, nil)
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "3 offers")
	}))
	for range 2 {
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, backend.URL+"/offers", nil)
		resp, err := client.Do(req)
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		res := httpclient.ResultOf(resp) // res.Origin, res.Age, res.Cause
		fmt.Printf("%s from the %s\n", body, res.Origin)
		backend.Close()
	}
	// Output:
	// 3 offers from the backend
	// 3 offers from the fallback
}

// A GraphQL server takes reads by POST, and reports failure with status 200.
func Example_graphQL() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		panic(err)
	}
	defer cache.Close() //nolint:errcheck // an example

	transport, err := httpclient.New(cache, "bank", middleware.Shared(), nil, &httpclient.Options{
		IsRead: func(r *http.Request) bool { return r.URL.Path == "/graphql" },
	})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

	answers := make(chan string, 1)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, <-answers)
	}))
	defer backend.Close()
	for _, answer := range []string{`{"data":{"rate":425}}`, `{"errors":[{"message":"the ledger is away"}]}`} {
		answers <- answer
		query := strings.NewReader(`{"query":"{ rate }"}`)
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, backend.URL+"/graphql", query)
		resp, err := client.Do(req)
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		fmt.Printf("%s from the %s\n", body, httpclient.ResultOf(resp).Origin)
	}
	// Output:
	// {"data":{"rate":425}} from the backend
	// {"data":{"rate":425}} from the fallback
}

func ExampleNewBreaker() {
	transport, err := httpclient.NewBreaker(http.DefaultTransport, nil)
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer backend.Close()
	for range 5 {
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, backend.URL, nil)
		if resp, err := client.Do(req); err == nil {
			_ = resp.Body.Close()
		}
	}
	fmt.Println(transport.Breaker(backend.Listener.Addr().String()).State())
	// Output: open
}
