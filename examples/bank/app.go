package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// app is the upstream service: its screens are the root spans of the traces.
type app struct {
	bankURL string
	client  *http.Client
	tracer  trace.Tracer
	out     io.Writer
}

func newApp(bankURL string, tracers trace.TracerProvider, out io.Writer) *app {
	return &app{bankURL, tracedClient(tracers), tracers.Tracer("mobile-app"), out}
}

// play takes the backend through an outage, with steady traffic throughout.
func (a *app) play(ctx context.Context, core *core, phase time.Duration) error {
	var traffic sync.WaitGroup
	defer traffic.Wait()
	pass := func() {
		for end := time.Now().Add(phase); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			traffic.Go(func() { a.open(ctx, "home screen", "alice", "/accounts", "/rates") })
			traffic.Go(func() { a.open(ctx, "transfer screen", "bob", "/accounts") })
		}
	}
	show := func(users ...string) {
		for _, user := range users {
			fmt.Fprintf(a.out, "  %-6s %s\n", user, a.open(ctx, "home screen", user, "/accounts"))
		}
	}

	fmt.Fprintln(a.out, "Core banking is healthy.")
	show("alice", "bob", "carol")
	pass()
	fmt.Fprintln(a.out, "Carol closes her account, which deletes her stored answer.")
	core.carolHasLeft.Store(true)
	show("carol")

	fmt.Fprintln(a.out, "Core banking hangs. Dave has never been seen, so nothing is stored for him.")
	core.hanging.Store(true)
	pass()
	show("alice", "bob", "carol", "dave")

	fmt.Fprintln(a.out, "Core banking restarts, and answers 503.")
	core.failing.Store(true)
	core.hanging.Store(false)
	pass()
	show("alice", "bob", "dave")

	fmt.Fprintln(a.out, "Core banking recovers, and a probe closes the circuit.")
	core.failing.Store(false)
	pass()
	show("alice", "bob")
	return ctx.Err()
}

// open loads a screen, and returns what the user sees of its last part.
func (a *app) open(ctx context.Context, screen, user string, paths ...string) (seen string) {
	ctx, span := a.tracer.Start(ctx, screen)
	defer span.End()
	for _, path := range paths {
		switch r, err := a.get(ctx, user, path); {
		case err != nil:
			seen = "error: " + err.Error()
		case r.Stale:
			seen = fmt.Sprintf("%s as of %v ago", r.Data, r.Age.Round(100*time.Millisecond))
		default:
			seen = fmt.Sprintf("%s", r.Data)
		}
	}
	return seen
}

func (a *app) get(ctx context.Context, user, path string) (reply, error) {
	var r reply
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.bankURL+path, nil)
	if err != nil {
		return r, err
	}
	request.Header.Set(userHeader, user)
	response, err := a.client.Do(request)
	if err != nil {
		return r, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return r, statusError(response.StatusCode)
	}
	var data json.RawMessage
	r.Data = &data
	err = json.NewDecoder(response.Body).Decode(&r)
	r.Data = data
	return r, err
}
