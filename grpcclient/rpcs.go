package grpcclient

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/lastgood/lastgood/middleware"
)

// An rpc is what is known of one method of a service.
type rpc struct {
	isRead bool
	schema atomic.Pointer[schema] // of its latest reply

	// innerChange is set once something beneath the interceptor has changed a call.
	// A call that cannot connect does not show whether it would have been changed,
	// so from then on none is saved or served.
	innerChange atomic.Pointer[middleware.Skip]
}

// rpcs holds the methods that were named as reads or found in a proto. Others are
// not kept, since behind a proxy strangers choose the names.
type rpcs struct{ byName sync.Map }

var unknownRPC = new(rpc)

func (r *rpcs) get(fullMethod string, req any) *rpc {
	if known, ok := r.byName.Load(fullMethod); ok {
		return known.(*rpc)
	}
	_, method := findMethod(fullMethod, req)
	if method == nil {
		return unknownRPC
	}
	opts, _ := method.Options().(*descriptorpb.MethodOptions)
	found := &rpc{isRead: opts.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS}
	r.byName.Store(strings.Clone(fullMethod), found)
	return found
}

// findMethod looks among the generated protos, and then in the file of req, which
// may be a dynamic message.
func findMethod(fullMethod string, req any) (protoreflect.ServiceDescriptor, protoreflect.MethodDescriptor) {
	serviceName, methodName, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	name := protoreflect.FullName(serviceName)
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if message, ok := req.(proto.Message); ok && found == nil {
		if file := message.ProtoReflect().Descriptor().ParentFile(); file != nil && file.Package() == name.Parent() {
			found = file.Services().ByName(name.Name())
		}
	}
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, nil
	}
	return service, service.Methods().ByName(protoreflect.Name(methodName))
}

var fullMethodName = regexp.MustCompile(`^/[^/*\s]+/[^/*\s]+$`)

// checkRead finds the mistakes that would leave a read unprotected without a word.
func checkRead(fullMethod string) error {
	if !fullMethodName.MatchString(fullMethod) {
		return errors.New(`give a full method name, such as "/bank.v1.Accounts/GetAccount"`)
	}
	service, method := findMethod(fullMethod, nil)
	switch {
	case service != nil && method == nil:
		return errors.New("the service has no such method")
	case method != nil && (method.IsStreamingClient() || method.IsStreamingServer()):
		return errors.New("it is a stream, and only unary methods can fall back")
	}
	return nil
}
