package grpcclient

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/httpclient/headers"
)

// The bytes that this file makes are part of the stored format.

const (
	// maxRequestBytes leaves room in a key for the metadata.
	maxRequestBytes = codec.MaxKeyBytes / 2
	// variantRoom is the capacity after a resource, which holds most variants.
	variantRoom = 128
)

var errRequestTooLarge = errors.New("the request is over 512 KiB")

// newResource returns what a call asks for, and the end of it that is the request.
// Map entries are in order, and unknown fields are included.
func newResource(target, method string, req proto.Message) (resource, request []byte, err error) {
	size := proto.Size(req)
	if size > maxRequestBytes {
		return nil, nil, errRequestTooLarge
	}
	resource = make([]byte, 0, len(target)+len(method)+size+variantRoom)
	resource = appendPart(appendPart(resource, target), method)
	start := len(resource)
	resource, err = proto.MarshalOptions{Deterministic: true, UseCachedSize: true}.MarshalAppend(resource, req)
	if err != nil {
		return nil, nil, err
	}
	return resource, slices.Clip(resource[start:]), nil
}

// appendVariant appends who asks, and for which form of the reply.
func (c *call) appendVariant(dst []byte, hasDialCredentials bool) []byte {
	var flags byte
	if hasDialCredentials {
		flags |= 1
	}
	if c.options.credentials != nil {
		flags |= 2
	}
	dst = appendPart(appendPart(append(dst, flags), c.authority()), c.options.subtype)
	dst = append(appendMetadata(dst, c.outgoing, c.ic.rules), 0)
	return appendMetadata(dst, c.fromCredentials, c.ic.rules)
}

func appendMetadata(dst []byte, md metadata.MD, rules *headers.Rules) []byte {
	names := make([]string, 0, 16)
	for name := range md {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range keyedValues(md, name, rules) {
			dst = appendPart(appendPart(dst, name), value)
		}
	}
	return dst
}

// keyedValues returns what the key holds of the metadata with a name.
func keyedValues(md metadata.MD, name string, rules *headers.Rules) []string {
	if !rules.Of(name).Keyed {
		return nil
	}
	if name != "baggage" {
		return md[name]
	}
	if kept := headers.WithoutPairs(strings.Join(md[name], ","), ",", headers.IsTraceBaggage); kept != "" {
		return []string{kept}
	}
	return nil
}

// credential returns a value in the key that says who is asking, or "" if there is none.
func (c *call) credential() (value string) {
	var first string
	for _, md := range [...]metadata.MD{c.outgoing, c.fromCredentials} {
		for name, values := range md {
			rule := c.ic.rules.Of(name)
			if rule.Keyed && rule.Credential && len(values) > 0 && (first == "" || name < first) {
				first, value = name, values[0]
			}
		}
	}
	return value
}

// isAnonymous reports whether nothing about the call says who is asking.
func (c *call) isAnonymous() bool {
	for name := range c.outgoing {
		if c.ic.rules.Of(name).Credential {
			return false
		}
	}
	_, hasDialCredentials := dialCredentials(c.cc)
	return !c.ic.adapter.PerUser() && c.options.credentials == nil && !hasDialCredentials
}

// hasUnkeyedBaggage reports whether the context's baggage would matter, were it
// sent beneath the interceptor.
func (c *call) hasUnkeyedBaggage() bool {
	return c.ic.keysBaggage && len(c.outgoing["baggage"]) == 0
}

const noBaggage = "none"

// baggageHash stands for the baggage in ctx, which may name a user.
func baggageHash(ctx context.Context) string {
	text := headers.ContextBaggage(ctx)
	if text == "" {
		return noBaggage
	}
	sum := sha256.Sum256([]byte(text))
	return string(sum[:16])
}

func appendPart(dst []byte, part string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}

// KeyParts implements middleware.Call.
func (c *call) KeyParts() map[string]string {
	parts := map[string]string{"target": c.target.name, "method": c.method, "request": string(c.requestBytes)}
	for _, md := range [...]metadata.MD{c.outgoing, c.fromCredentials} {
		for name := range md {
			if values := keyedValues(md, name, c.ic.rules); len(values) > 0 {
				parts["metadata "+name] = strings.Join(values, "\n")
			}
		}
	}
	return parts
}
