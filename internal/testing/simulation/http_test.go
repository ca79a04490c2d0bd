package simulation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// The method "pages" has a URL for each key, and a variant of it for each slot.

type (
	backendKey struct{}
	resultKey  struct{}
)

// keepResult is how a caller learns the Result of a request that has no fallback.
var keepResult = &middleware.Observer{CallEnd: func(ctx context.Context, info middleware.CallInfo) {
	if result, ok := ctx.Value(resultKey{}).(*middleware.Result); ok {
		*result = info.Result
	}
}}

// origin answers a request from the backend in its context.
type origin struct{}

func (origin) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
	answers, err := req.Context().Value(backendKey{}).(backend)(req.Context())
	switch middleware.Classify(err) {
	case middleware.OutcomeGood:
	case middleware.OutcomeGone:
		resp.StatusCode = http.StatusNotFound
	case middleware.OutcomeRejected:
		resp.StatusCode = http.StatusBadRequest
	case middleware.OutcomeThrottled:
		resp.StatusCode = http.StatusTooManyRequests
	default:
		return nil, err
	}
	for _, a := range answers {
		if a.Hook != nil {
			resp.Header.Set("Vary", "*")
		}
		body := testrig.Must(json.Marshal(page{a.Cell, a.Version}))
		body = append(append(body, '\n'), a.Body...)
		resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return resp, nil
}

// A page is the first line of a body.
type page struct {
	Cell    cell
	Version int
}

func request(ctx context.Context, c cell) *http.Request {
	req := testrig.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://bank.invalid/"+keyName(c.Key), nil))
	req.Header.Set("X-Api-Key", fmt.Sprint(private, c.Slot))
	return req
}

func (in *instance) doHTTP(ctx context.Context, c cell, b backend) (r reply) {
	ctx = context.WithValue(context.WithValue(ctx, backendKey{}, b), resultKey{}, &r.result)
	resp, err := in.web.RoundTrip(request(ctx, c))
	if r.err = err; err != nil {
		return r
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		r.err = errors.New(resp.Status)
		return r
	}
	var p page
	head, body, _ := bytes.Cut(testrig.Must(io.ReadAll(resp.Body)), []byte("\n"))
	_ = json.Unmarshal(head, &p) // the checker reports what is wrong with it
	a := answer{Cell: p.Cell, Version: p.Version, Time: slotTime(p.Cell.Slot), Body: body}
	if resp.Header.Get("Vary") == "*" {
		a.Hook = func() {}
	}
	r.answers = map[cell]answer{c: a}
	return r
}
