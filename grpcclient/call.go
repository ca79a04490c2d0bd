package grpcclient

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/lastgood/lastgood/middleware"
)

// A call is one protected read. It is not pooled, since gRPC may keep its context
// and its request bytes after it has returned.
type call struct {
	ic      *Interceptor
	ctx     context.Context // the caller's
	cc      *grpc.ClientConn
	invoker grpc.UnaryInvoker
	method  string
	options callOptions
	rpc     *rpc
	target  *target
	schema  *schema

	key                       middleware.Request[struct{}]
	requestBytes              []byte
	outgoing, fromCredentials metadata.MD
	hasIdentities             bool // see target.checkIdentity

	// The caller's messages, or copies once the call is detached.
	request, reply proto.Message
	detached       bool

	fetched atomic.Pointer[exchange] // set as Fetch returns
}

// newCall returns a call with its key, or the reason to pass it through.
func (ic *Interceptor) newCall(
	ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, opts []grpc.CallOption,
) (*call, *middleware.Skip) {
	rpc := ic.rpcs.get(method, req)
	if !rpc.isRead {
		return nil, skipNotARead
	}
	request, isMessage := req.(proto.Message)
	response, isMessageToo := reply.(proto.Message)
	if !isMessage || !isMessageToo || !response.ProtoReflect().IsValid() {
		return nil, skipNotProtobuf
	}
	schema, err := rpc.schemaOf(response.ProtoReflect().Descriptor(), ic.encoding)
	if err != nil {
		return nil, &middleware.Skip{Reason: middleware.SkipBadValue, Advice: err.Error()}
	}
	var targetName string
	if cc != nil {
		targetName = cc.Target()
	}
	c := &call{
		ic: ic, ctx: ctx, cc: cc, method: method, rpc: rpc, target: ic.targets.get(targetName),
		schema: schema, request: request, reply: response,
	}
	c.options.read(opts)
	return c, c.makeKey()
}

func (c *call) makeKey() *middleware.Skip {
	resource, request, err := newResource(c.target.name, c.method, c.request)
	if errors.Is(err, errRequestTooLarge) {
		return skipRequestTooLarge
	} else if err != nil {
		return skipBadRequest
	}
	c.outgoing, _ = metadata.FromOutgoingContext(c.ctx)
	if c.options.credentials != nil {
		// Where the key does not need a token, a dead token service can still get a fallback.
		c.fromCredentials, err = c.askCredentials()
		if err != nil && c.ic.rules.Of("authorization").Keyed {
			return skipNoCredentials
		}
	}
	list, hasDialCredentials := dialCredentials(c.cc)
	hasDialCredentials = hasDialCredentials && !c.ic.adapter.PerUser()
	if hasDialCredentials {
		c.target.checkIdentity(list)
		c.hasIdentities = c.target.hasIdentities.Load()
	}
	c.requestBytes = request
	c.key = middleware.Request[struct{}]{
		Resource:   resource,
		Variant:    c.appendVariant(resource[len(resource):], hasDialCredentials),
		Credential: []byte(c.credential()),
		Breaker:    c.target.breaker,
	}
	return nil
}

func (c *call) run() error {
	reply := c.reply
	stored, result, err := c.ic.adapter.Do(c.ctx, &c.key, c)
	seen := new(exchange)
	if result.Origin == middleware.Fallback {
		if len(c.options.results) > 0 {
			seen.header, seen.trailer = stored.metadata()
		}
		if err = stored.unmarshal(reply); err != nil {
			err = &statusError{codes.Internal, err}
		}
	} else if fetched := c.fetched.Load(); fetched != nil {
		seen = fetched
		if err == nil && c.detached {
			proto.Reset(reply)
			proto.Merge(reply, c.reply)
		}
	}
	err = withStatus(err)
	c.options.deliver(seen, err)
	return err
}

// Usable implements middleware.Call.
func (c *call) Usable(stored *storedReply, age time.Duration) (time.Duration, bool) {
	if !c.schema.accepts(stored) {
		c.ic.adapter.Skip(skipLayout)
		return age, false
	}
	if c.hasIdentities || c.rpc.innerChange.Load() != nil {
		return age, false
	}
	return age, stored.Baggage == "" || stored.Baggage == baggageHash(c.ctx)
}

// Detach implements middleware.Call. The caller may reuse both messages once it
// has its answer.
func (c *call) Detach() {
	c.request, c.reply, c.detached = proto.Clone(c.request), c.reply.ProtoReflect().New().Interface(), true
}

// Discard implements middleware.Call. A reply holds nothing to release.
func (c *call) Discard() {}
