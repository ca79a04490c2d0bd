package grpcclient_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lastgood/lastgood/grpcclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestWhichMetadataIsInTheKey(t *testing.T) {
	const same, other = "a stored", "Unavailable"
	for _, c := range []struct{ name, first, second, shared, perUser string }{
		{"x-tenant", "A", "B", other, other},
		{"x-api-key", "A", "B", other, other},
		{"tenant-bin", "\x00", "\x01", other, other},
		{"cookie", "org=A", "org=B", other, other},
		{"baggage", "org=A", "org=B", other, other},
		{"authorization", "A", "B", other, same},
		{"baggage", "org=A,sentry-trace_id=1", "org=A,sentry-trace_id=2", same, same},
		{"traceparent", "1", "2", same, same},
		{"grpc-trace-bin", "1", "2", same, same},
		{"X-Request-Id", "1", "2", same, same},
		{"x-nonce", "1", "2", same, same},
	} {
		for i, scope := range []middleware.Scope{shared, perUser} {
			t.Run(c.name, func(t *testing.T) {
				inBubble(t, scope, grpcclient.Options{IgnoreMetadata: []string{"X-Nonce"}}, func(_ *testing.T, f *fixture) {
					f.as("alice", c.name, c.first).want("a")
					f.fail(codes.Unavailable)
					f.want(same)
					f.as("alice", c.name, c.second).want([]string{c.shared, c.perUser}[i])
				})
			})
		}
	}
}

func TestUnauthenticatedDeletesOnlyWhereTheCredentialIsInTheKey(t *testing.T) {
	for want, scope := range map[string]middleware.Scope{"Unavailable": shared, "a stored": perUser} {
		inBubble(t, scope, defaults, func(_ *testing.T, f *fixture) {
			f.as("alice", "authorization", "expired").want("a")
			f.fail(codes.Unauthenticated)
			f.want("Unauthenticated")
			f.fail(codes.Unavailable)
			f.want(want)
		})
	}
}

// creds are per-RPC credentials made of a func.
type creds struct {
	name  string
	value func(context.Context) (string, error)
}

func (c *creds) RequireTransportSecurity() bool { return false }

func (c *creds) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	value, err := c.value(ctx)
	return map[string]string{c.name: value}, err
}

func token(value string) *creds {
	return &creds{"Authorization", func(context.Context) (string, error) { return value, nil }}
}

func usersToken(name string) *creds {
	return &creds{name, func(ctx context.Context) (string, error) { return userOf(ctx), nil }}
}

func TestCredentialsOfACallAreInTheKey(t *testing.T) {
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.echo("authorization")
		f.want("alice", grpc.PerRPCCredentials(token("alice")))
		f.conn = f.dial(target, grpc.WithDefaultCallOptions(grpc.PerRPCCredentials(usersToken("authorization"))))
		f.as("bob").want("bob")
		f.stop()
		f.as("alice").want("alice stored")
		f.as("bob").want("bob stored")
		f.as("carol").want("Unavailable")
		f.conn = f.dial(target)
		f.want("Unavailable")
	})
}

func TestCredentialsThatKeepTheirSecretForTheConnectionAreNotSaved(t *testing.T) {
	onConnection := &creds{"authorization", func(ctx context.Context) (string, error) {
		if info, _ := credentials.RequestInfoFromContext(ctx); info.AuthInfo.AuthType() != "insecure" {
			return "", nil
		}
		return userOf(ctx), nil
	}}
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.echo("authorization")
		f.as("alice").want("alice", grpc.PerRPCCredentials(onConnection))
		f.stop()
		f.as("bob").want("Unavailable", grpc.PerRPCCredentials(onConnection))
		f.wantSkipped("unsteady_credentials")
	})
}

func TestCredentialsUnderPerUser(t *testing.T) {
	inBubble(t, perUser, defaults, func(_ *testing.T, f *fixture) {
		failing := func(err error) grpc.CallOption {
			return grpc.PerRPCCredentials(&creds{"authorization", func(context.Context) (string, error) { return "", err }})
		}
		tenant := func(name string) grpc.CallOption {
			return grpc.PerRPCCredentials(&creds{"x-tenant", token(name).value})
		}
		f.as("alice").want("a", grpc.PerRPCCredentials(token("old")))
		f.want("a", tenant("A"))
		f.want("Internal", failing(middleware.Gone(errors.New("revoked"))))
		f.want("a stored", failing(&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}))
		f.stop()
		f.want("a stored", grpc.PerRPCCredentials(token("renewed")))
		f.want("Unavailable", tenant("B"))
		f.as("bob").want("Unavailable", grpc.PerRPCCredentials(token("old")))
	})
}

func TestCredentialsOfAConnection(t *testing.T) {
	t.Run("one identity", func(t *testing.T) {
		inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
			anonymous, service := f.conn, grpc.WithPerRPCCredentials(token("service"))
			// What looks into the context is not the credentials.
			f.conn = f.dial(target, service, grpc.WithStatsHandler(tagger(func(ctx context.Context) context.Context {
				return metadata.AppendToOutgoingContext(ctx, "traceparent", userOf(ctx))
			})))
			f.want("a")
			f.stop()
			f.conn = f.dial(target, service)
			f.want("a stored")
			f.conn = anonymous
			f.want("Unavailable")
		})
	})
	t.Run("one for each connection", func(t *testing.T) {
		inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
			f.conn = f.dial(target, grpc.WithPerRPCCredentials(token("alice")))
			f.want("a")
			f.stop()
			f.conn = f.dial(target, grpc.WithPerRPCCredentials(token("bob")))
			f.want("Unavailable")
		})
	})
	forwarded := &creds{"authorization", func(ctx context.Context) (string, error) {
		return strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""), nil
	}}
	for name, c := range map[string]*creds{"from a value": usersToken("authorization"), "forwarded": forwarded} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
				f.conn = f.dial(target, grpc.WithPerRPCCredentials(c))
				f.as("alice").want("a")
				f.stop()
				f.as("bob").want("Unavailable")
				f.wantSkipped("dial_credentials")
			})
			inBubble(t, perUser, defaults, func(_ *testing.T, f *fixture) {
				f.conn = f.dial(target, grpc.WithPerRPCCredentials(c))
				f.as("alice").want("a")
				f.stop()
				f.want("a stored")
				f.as("bob").want("Unavailable")
			})
		})
	}
}

// tagger is a stats handler that changes each call's context, as otelgrpc's does.
type tagger func(context.Context) context.Context

func (t tagger) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return t(ctx) }
func (tagger) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (tagger) HandleRPC(context.Context, stats.RPCStats)                         {}
func (tagger) HandleConn(context.Context, stats.ConnStats)                       {}

// innerCall is what an inner interceptor may change.
type innerCall struct {
	ctx        context.Context
	method     string
	req, reply *wrapperspb.StringValue
	opts       []grpc.CallOption
}

func inner(before, after func(*innerCall)) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(
		ctx context.Context, method string, req, reply any,
		cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		c := innerCall{ctx, method, req.(*wrapperspb.StringValue), reply.(*wrapperspb.StringValue), opts}
		before(&c)
		defer after(&c)
		return invoker(c.ctx, c.method, c.req, c.reply, cc, c.opts...)
	})
}

func unchanged(*innerCall) {}

func adding(name string) grpc.DialOption {
	return inner(func(c *innerCall) { c.ctx = metadata.AppendToOutgoingContext(c.ctx, name, userOf(c.ctx)) }, unchanged)
}

func TestWhatIsAddedBeneathTheInterceptor(t *testing.T) {
	const saved, unsaved = "a stored", "Unavailable"
	for name, c := range map[string]struct {
		option          grpc.DialOption
		shared, perUser string
	}{
		"a trace":  {adding("traceparent"), saved, saved},
		"a token":  {adding("authorization"), unsaved, saved},
		"a key":    {adding("x-api-key"), unsaved, saved},
		"a tenant": {adding("x-tenant"), unsaved, unsaved},
		"a cookie": {adding("cookie"), unsaved, unsaved},
		"a tenant, by a stats handler": {grpc.WithStatsHandler(tagger(func(ctx context.Context) context.Context {
			return metadata.AppendToOutgoingContext(ctx, "x-tenant", "A")
		})), unsaved, unsaved},
		"credentials": {inner(func(c *innerCall) {
			c.opts = append(c.opts, grpc.PerRPCCredentials(usersToken("authorization")))
		}, unchanged), unsaved, saved},
		"a request field": {inner(func(c *innerCall) { c.req.Value += userOf(c.ctx) }, unchanged), unsaved, unsaved},
		"a method":        {inner(func(c *innerCall) { c.method += userOf(c.ctx) }, unchanged), unsaved, unsaved},
	} {
		for i, scope := range []middleware.Scope{shared, perUser} {
			t.Run(name, func(t *testing.T) {
				inBubble(t, scope, defaults, func(t *testing.T, f *fixture) {
					f.conn = f.dial(target, c.option)
					f.as("alice").want("a")
					f.stop()
					want := []string{c.shared, c.perUser}[i]
					f.want(want)
					log := f.log.String()
					if strings.Contains(log, "inner_change") != (want == unsaved) || strings.Contains(log, "alice") {
						t.Errorf("logged %s", log)
					}
				})
			})
		}
	}
}

func TestTheReplyIsSavedAsAnInnerInterceptorLeftIt(t *testing.T) {
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.conn = f.dial(target, inner(unchanged, func(c *innerCall) { c.reply.Value = "redacted" }))
		f.want("redacted")
		f.stop()
		f.want("redacted stored")
	})
}

func TestBaggageFromTheContextIsCheckedWhenServing(t *testing.T) {
	inBubble(t, shared, defaults, func(t *testing.T, f *fixture) {
		f.conn = f.dial(target, grpc.WithStatsHandler(tagger(func(ctx context.Context) context.Context {
			if text := baggage.FromContext(ctx).String(); text != "" {
				return metadata.AppendToOutgoingContext(ctx, "baggage", text)
			}
			return ctx
		})))
		with := func(text string) *fixture {
			f.ctx = baggage.ContextWithBaggage(t.Context(), testrig.Must(baggage.Parse(text)))
			return f
		}
		with("").wantOf("a", list, wrapperspb.String("key"))
		with("org=A").want("a")
		f.stop()
		f.wantOf("Unavailable", list, wrapperspb.String("key"))
		with("org=A,sentry-trace_id=1").want("a stored")
		with("org=B").want("Unavailable")
		with("").want("Unavailable")
	})
}

func TestBaggageThatIsNotSentDoesNotMatter(t *testing.T) {
	inBubble(t, shared, defaults, func(t *testing.T, f *fixture) {
		f.ctx = baggage.ContextWithBaggage(t.Context(), testrig.Must(baggage.Parse("request=1")))
		f.want("a")
		f.stop()
		f.ctx = baggage.ContextWithBaggage(t.Context(), testrig.Must(baggage.Parse("request=2")))
		f.want("a stored")
	})
}

func TestAJobsReplyIsNotServedToAUserWhomAnInnerInterceptorNames(t *testing.T) {
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.conn = f.dial(target, inner(func(c *innerCall) {
			if user := userOf(c.ctx); user != "" {
				c.ctx = metadata.AppendToOutgoingContext(c.ctx, "x-on-behalf-of", user)
			}
		}, unchanged))
		f.want("a")
		f.as("alice").wantOf("a", get, wrapperspb.String("another key"))
		f.stop()
		f.want("Unavailable")
	})
}

func TestAnInnerInterceptorThatRetriesStillFallsBack(t *testing.T) {
	retry := func(
		ctx context.Context, method string, req, reply any,
		cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption,
	) error {
		if invoker(ctx, method, req, reply, cc, opts...) == nil {
			return nil
		}
		return invoker(metadata.AppendToOutgoingContext(ctx, "x-try", "2"), method, req, reply, cc, opts...)
	}
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.conn = f.dial(target, grpc.WithChainUnaryInterceptor(retry))
		f.want("a")
		f.fail(codes.Unavailable)
		f.want("a stored")
	})
}

func TestUnauthenticatedDeletesWhatWasPublic(t *testing.T) {
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.as("alice", "authorization", "hers").want("a")
		f.as("").want("a")
		f.fail(codes.Unauthenticated)
		f.want("Unauthenticated")
		f.fail(codes.Unavailable)
		f.want("Unavailable")
		f.as("alice", "authorization", "hers").want("a stored")
	})
}

func TestTheConnectionsAuthorityIsInTheKey(t *testing.T) {
	inBubble(t, shared, defaults, func(_ *testing.T, f *fixture) {
		f.echo(":authority")
		a, b := f.dial(target, grpc.WithAuthority("a.bank.test")), f.dial(target, grpc.WithAuthority("b.bank.test"))
		f.conn = a
		f.want("a.bank.test")
		f.fail(codes.Unavailable)
		f.want("a.bank.test stored")
		f.conn = b
		f.want("Unavailable")
	})
}
