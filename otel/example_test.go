package otel_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	global "go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/otel"
	"github.com/lastgood/lastgood/store/sqlite"
)

func Example() {
	// An application has an exporter here.
	recorder := tracetest.NewSpanRecorder()
	global.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))

	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir) //nolint:errcheck // scratch files
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}

	observer, err := otel.New(nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, &middleware.Options{Observer: observer})
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close() //nolint:errcheck // a service would log it

	rates, err := middleware.NewMethod[string, float64](cache, "rate", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	for _, failure := range []error{nil, errors.New("down")} {
		_, _, _ = rates.Do(context.Background(), "EUR", func(context.Context, string) (float64, error) { return 1.08, failure })
	}
	for _, span := range recorder.Ended() {
		for _, attr := range span.Attributes() {
			if attr.Key == "lastgood.origin" {
				fmt.Println(span.Name(), "was answered by the", attr.Value.AsString())
			}
		}
	}
	// Output:
	// lastgood rate was answered by the backend
	// lastgood rate was answered by the fallback
}
