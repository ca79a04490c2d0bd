package main

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// core is the unreliable backend.
type core struct {
	hanging, failing atomic.Bool
	carolHasLeft     atomic.Bool
}

var balances = map[string]map[string]int64{
	"alice": {"current": 1250_40, "savings": 18000_00},
	"bob":   {"current": 87_15},
	"carol": {"current": 3_00},
	"dave":  {"current": 640_00},
}

func (c *core) handler(tracers trace.TracerProvider) http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, answer func(user string) (body any, found bool)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(5 * time.Millisecond)
			switch body, found := answer(r.Header.Get(userHeader)); {
			case c.hanging.Load():
				<-r.Context().Done()
			case c.failing.Load():
				w.WriteHeader(http.StatusServiceUnavailable)
			case !found:
				w.WriteHeader(http.StatusNotFound)
			default:
				_ = json.NewEncoder(w).Encode(body) // the caller may have gone
			}
		})
	}
	handle("GET /accounts", func(user string) (any, bool) {
		return Accounts{user, balances[user]}, balances[user] != nil && (user != "carol" || !c.carolHasLeft.Load())
	})
	handle("GET /rates", func(string) (any, bool) {
		return Rates{map[string]string{"GBP": "0.8412", "USD": "1.0835"}}, true
	})
	return tracedHandler(mux, tracers)
}
