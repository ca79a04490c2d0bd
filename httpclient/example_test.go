package httpclient_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func openCache() (cache *middleware.Cache, done func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Fatal(err)
	}
	if cache, err = middleware.New(db, nil); err != nil {
		log.Fatal(err)
	}
	return cache, func() {
		_ = cache.Close()
		_ = os.RemoveAll(dir)
	}
}

func Example() {
	cache, done := openCache()
	defer done()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprint(w, "3 offers")
	}))

	transport, err := httpclient.New(cache, "catalog", middleware.Shared(), http.DefaultTransport, &httpclient.Options{
		IgnoreNoStore: true, // only if the backend sends no-store on everything, as Spring Security does
	})
	if err != nil {
		panic(err)
	}
	client := &http.Client{Transport: transport}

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
	cache, done := openCache()
	defer done()
	userFromContext := func(ctx context.Context) string {
		user, _ := ctx.Value(userKey{}).(string)
		return user
	}

	transport, err := httpclient.New(cache, "accounts", middleware.PerUser(userFromContext), nil, &httpclient.Options{
		IsRead: func(req *http.Request) bool { return req.URL.Path == "/graphql/query" },
		Classify: func(_ *http.Response, body []byte) middleware.Outcome {
			if strings.Contains(string(body), `"INTERNAL_SERVER_ERROR"`) {
				return middleware.OutcomeOutage
			}
			return middleware.OutcomeUnknown
		},
	})
	if err != nil {
		panic(err)
	}
	_ = &http.Client{Transport: transport}
}

func ExampleNewBreaker() {
	transport, err := httpclient.NewBreaker(http.DefaultTransport, nil)
	if err != nil {
		log.Fatal(err)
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
