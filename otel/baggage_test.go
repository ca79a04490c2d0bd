package otel_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// This is the order that docs/telemetry.md advises.
func TestBaggageThatOtelhttpSends(t *testing.T) {
	for name, tt := range map[string]struct {
		opts   *httpclient.Options
		later  string
		served bool
	}{
		"the same":     {nil, "tenant=a", true},
		"another":      {nil, "tenant=b", false},
		"none":         {nil, "", false},
		"when ignored": {&httpclient.Options{IgnoreHeaders: []string{"Baggage"}}, "tenant=b", true},
	} {
		t.Run(name, func(t *testing.T) {
			r, backend := newRig(t, middleware.MethodOptions{}), healthySite
			propagators := propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
			inner := otelhttp.NewTransport(&backend, otelhttp.WithPropagators(propagators))
			transport := testrig.Must(httpclient.New(r.cache, "site", middleware.Shared(), inner, tt.opts))
			with := func(members string) context.Context {
				return baggage.ContextWithBaggage(t.Context(), testrig.Must(baggage.Parse(members)))
			}
			testrig.Must(getPage(with("tenant=a"), transport, "http://site.test/"))

			backend = site{time.Millisecond, http.StatusServiceUnavailable, "text/plain", "down"}
			page, err := getPage(with(tt.later), transport, "http://site.test/")
			if served := err == nil && page == healthySite.body; served != tt.served {
				t.Errorf("got %q, %v; want it served: %t", page, err, tt.served)
			}
		})
	}
}
