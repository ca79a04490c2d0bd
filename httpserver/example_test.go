package httpserver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/lastgood/lastgood/httpserver"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func ExampleHandler() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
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
	rates, err := middleware.NewMethod[string, int](cache, "get_rate", middleware.Shared(), nil)
	if err != nil {
		panic(err)
	}
	var outage error
	getRate := rates.Wrap(func(context.Context, string) (int, error) { return 425, outage })

	mux := http.NewServeMux()
	mux.HandleFunc("GET /rate", func(w http.ResponseWriter, r *http.Request) {
		rate, err := getRate(r.Context(), "EUR")
		if err != nil {
			http.Error(w, "no rate", http.StatusBadGateway)
			return
		}
		fmt.Fprint(w, rate)
	})
	handler := httpserver.Handler(mux)

	for _, outage = range []error{nil, errors.New("connection refused")} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/rate", nil))
		fmt.Printf("%s %q\n", w.Body, w.Header().Get("Cache-Status"))
	}
	// Output:
	// 425 ""
	// 425 "lastgood; hit"
}
