package sdkclients

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	genqlient "github.com/Khan/genqlient/graphql"
	"github.com/graph-gophers/graphql-go"
	"github.com/graph-gophers/graphql-go/relay"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// bank answers 100, or fails with the error that it was given.
type bank struct{ failure atomic.Pointer[error] }

func (b *bank) fail(err error) { b.failure.Store(&err) }

func (b *bank) Balance() (*string, error) {
	if err := b.failure.Load(); err != nil && *err != nil {
		return nil, *err
	}
	return new("100"), nil
}

func (b *bank) Pay() (*string, error) { return b.Balance() }

type codedError string

func (e codedError) Error() string              { return "no" }
func (e codedError) Extensions() map[string]any { return map[string]any{"code": string(e)} }

func TestGraphQL(t *testing.T) {
	b := new(bank)
	schema := graphql.MustParseSchema(`type Query { balance: String } type Mutation { pay: String }`, b)
	s := newService(t, (&relay.Handler{Schema: schema}).ServeHTTP)
	cache, _ := newCache(t)
	transport, err := httpclient.New(cache, "bank", middleware.Shared(), nil, &httpclient.Options{
		IsRead: func(r *http.Request) bool { return r.URL.Path == "/graphql" },
	})
	testrig.Check(t, err)
	client := genqlient.NewClient(s.URL+"/graphql", &http.Client{Transport: transport})
	operation := func(document string) read {
		return func(ctx context.Context) (string, error) {
			var data struct{ Value string }
			err := client.MakeRequest(ctx, &genqlient.Request{Query: document, OpName: "Op"}, &genqlient.Response{Data: &data})
			return data.Value, err
		}
	}
	get, pay := operation(`query Op { value: balance }`), operation(`mutation Op { value: pay }`)
	get.want(t, "100", false)
	pay.want(t, "100", false)

	b.fail(errors.New("the ledger is away"))
	get.want(t, "100", true)
	pay.wantError(t)
	b.fail(codedError("FORBIDDEN"))
	get.wantError(t)
	b.fail(codedError("INTERNAL_SERVER_ERROR"))
	get.wantError(t)

	b.fail(nil)
	get.survivesOutages(t, s, "100")
	pay.wantError(t)
}

func TestConnect(t *testing.T) {
	const procedure = "/bank.v1.Bank/GetBalance"
	type text = wrapperspb.StringValue
	noSideEffects := connect.WithIdempotency(connect.IdempotencyNoSideEffects)
	byName := &httpclient.Options{IsRead: func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/Get") }}
	for name, c := range map[string]struct {
		client  []connect.ClientOption
		options *httpclient.Options
	}{
		"GET":       {[]connect.ClientOption{noSideEffects, connect.WithHTTPGet()}, nil},
		"POST":      {nil, byName},
		"POST JSON": {[]connect.ClientOption{connect.WithProtoJSON()}, byName},
	} {
		t.Run(name, func(t *testing.T) {
			b := new(bank)
			s := newService(t, connect.NewUnaryHandlerSimple(procedure, func(context.Context, *text) (*text, error) {
				balance, err := b.Balance()
				if err != nil {
					return nil, err
				}
				return wrapperspb.String(*balance), nil
			}, noSideEffects).ServeHTTP)
			cache, _ := newCache(t)
			transport := testrig.Must(httpclient.New(cache, "bank", middleware.Shared(), nil, c.options))
			client := connect.NewClient[text, text](&http.Client{Transport: transport}, s.URL+procedure, c.client...)
			timeout := time.Minute
			var get read = func(ctx context.Context) (string, error) {
				timeout += time.Second // Connect sends it in a header
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				resp, err := client.CallUnary(ctx, connect.NewRequest(wrapperspb.String("savings")))
				if err != nil {
					return "", err
				}
				return resp.Msg.GetValue(), nil
			}
			get.want(t, "100", false)
			b.fail(connect.NewError(connect.CodeUnavailable, errors.New("away")))
			get.want(t, "100", true)
			b.fail(connect.NewError(connect.CodePermissionDenied, errors.New("no")))
			get.wantError(t)
			b.fail(connect.NewError(connect.CodeUnavailable, errors.New("away")))
			get.wantError(t)
			b.fail(nil)
			get.survivesOutages(t, s, "100")
		})
	}
}
