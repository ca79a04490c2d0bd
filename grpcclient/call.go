package grpcclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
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

	// Fetch sets these, and then fetched.
	exchange exchange
	probe    probe
	watched  watchedContext
	wire     wireCodec
	buffer   *[]byte // from buffers
	fetched  atomic.Bool

	// Room for the usual call, to spare allocations.
	probeOption  probeOption
	codecOption  grpc.ForceCodecV2CallOption
	optionsRoom  [6]grpc.CallOption
	metadataRoom [48]byte
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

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
	c.options.forwarded = c.optionsRoom[:0]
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
	var seen exchange
	switch {
	case result.Origin != middleware.Fallback && c.fetched.Load():
		seen = c.exchange
		if err == nil && c.detached {
			proto.Reset(reply)
			proto.Merge(reply, c.reply)
		}
	case err == nil:
		if len(c.options.results) > 0 {
			seen.header, seen.trailer = stored.metadata()
		}
		if err = proto.Unmarshal(stored.Message, reply); err != nil {
			err = &statusError{codes.Internal, err}
		}
	}
	if !c.detached { // or else Fetch may still be running
		c.wire.free()
		if c.buffer != nil {
			buffers.Put(c.buffer)
		}
	}
	err = withStatus(err)
	c.options.deliver(&seen, err)
	return err
}

// Fetch implements middleware.Call.
func (c *call) Fetch(ctx context.Context, attempt *middleware.Attempt[storedReply]) middleware.Answer[storedReply] {
	defer c.fetched.Store(true)
	final := isFinal(c.invoker)
	e := &c.exchange
	c.probe.call, c.probeOption.Creds = c, &c.probe
	opts := append(c.options.forwarded, grpc.Header(&e.header), grpc.Trailer(&e.trailer), grpc.Peer(&e.peer), &c.probeOption)
	if final && !c.options.hasCodec && hasStandardCodec() {
		c.wire.sent, c.codecOption.CodecV2 = c.requestBytes, &c.wire
		opts = append(opts, &c.codecOption)
	}
	if !c.ic.adapter.PerUser() {
		c.watched = watchedContext{ctx, &c.probe}
		ctx = &c.watched
	}

	answer := c.judge(c.invoker(ctx, c.method, c.request, c.reply, c.cc, opts...))
	if answer.Outcome != middleware.OutcomeGood || attempt.Off() {
		return answer
	}
	if answer.Skip = c.whyNotStorable(final); answer.Skip == nil {
		answer.Skip = c.encode(&answer.Value)
	}
	if answer.Skip != nil {
		answer.Effect = middleware.EffectRemove
	} else if key := attempt.KeyHash(); key != 0 {
		c.ic.recent.steady(key, &answer.Value, c.ic.rules)
	}
	return answer
}

// whyNotStorable says why the reply may depend on something that the key lacks.
func (c *call) whyNotStorable(final bool) *middleware.Skip {
	if c.hasIdentities {
		return skipDialCredentials
	}
	if !final {
		// If the call reached a server without the probe, other credentials took its place.
		if c.exchange.peer.Addr != nil && !c.probe.ran.Load() && !c.ic.adapter.PerUser() {
			c.rpc.innerChange.Store(skipInnerChange("the per-RPC credentials"))
		}
		if _, request, _ := newResource("", "", c.request); !bytes.Equal(request, c.requestBytes) {
			c.rpc.innerChange.Store(skipInnerChange("the request"))
		}
	}
	return cmp.Or(c.rpc.innerChange.Load(), c.probe.unkeyed.Load())
}

func (c *call) encode(into *storedReply) *middleware.Skip {
	if c.wire.received != nil && !c.schema.hasMap {
		into.Message = c.wire.received.ReadOnlyData()
	} else {
		c.buffer = buffers.Get().(*[]byte)
		message, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend((*c.buffer)[:0], c.reply)
		if err != nil {
			return &middleware.Skip{Reason: middleware.SkipBadValue, Advice: "the reply could not be marshalled"}
		}
		*c.buffer, into.Message = message, message
	}
	into.Metadata = append(appendStoredMetadata(c.metadataRoom[:0], c.exchange.header, c.ic.rules), '\n')
	into.Metadata = appendStoredMetadata(into.Metadata, c.exchange.trailer, c.ic.rules)
	into.Layout = c.schema.layout
	// Only a context that has baggage shows whether it is sent.
	if c.hasUnkeyedBaggage() {
		if hash := baggageHash(c.ctx); hash == noBaggage || c.probe.sentBaggage.Load() {
			into.Baggage = hash
		}
	}
	return nil
}

// Usable implements middleware.Call.
func (c *call) Usable(stored *storedReply, age time.Duration) (time.Duration, bool) {
	if !c.schema.accepts(stored.Layout) {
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

// Discard implements middleware.Call. A detached call's buffers are left to the
// garbage collector.
func (c *call) Discard() {}
