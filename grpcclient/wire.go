package grpcclient

import (
	"reflect"
	"runtime"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// wireCodec spares a healthy call from marshalling twice. It sends the request
// bytes that were made for the key, and keeps the reply's bytes for the store.
//
// It is only used where it stands in for gRPC's own codec, and no inner
// interceptor can choose another or change a message.
type wireCodec struct {
	request  [1]mem.Buffer
	sent     mem.SliceBuffer
	received mem.Buffer
}

func (w *wireCodec) Marshal(any) (mem.BufferSlice, error) {
	w.request[0] = &w.sent
	return w.request[:], nil
}

func (w *wireCodec) Unmarshal(data mem.BufferSlice, v any) error {
	w.free()
	w.received = data.MaterializeToBuffer(mem.DefaultBufferPool())
	return proto.Unmarshal(w.received.ReadOnlyData(), v.(proto.Message))
}

// Name is empty so that the content type stays application/grpc.
func (w *wireCodec) Name() string { return "" }

func (w *wireCodec) free() {
	if w.received != nil {
		w.received.Free()
		w.received = nil
	}
}

// hasStandardCodec is false if the program has registered its own "proto" codec.
func hasStandardCodec() bool {
	return reflect.TypeOf(encoding.GetCodecV2(protocodec.Name)) == standardCodec
}

var standardCodec = func() reflect.Type {
	t := reflect.TypeOf(encoding.GetCodecV2(protocodec.Name))
	if t == nil || t.Kind() != reflect.Pointer || t.Elem().PkgPath() != "google.golang.org/grpc/encoding/proto" {
		return reflect.TypeFor[wireCodec]() // which is never registered
	}
	return t
}()

// finalInvoker is the address of gRPC's own invoker, once it has been seen.
var finalInvoker atomic.Uintptr

// isFinal reports whether invoker sends the call, with no interceptor in between.
func isFinal(invoker grpc.UnaryInvoker) bool {
	address := reflect.ValueOf(invoker).Pointer()
	if finalInvoker.Load() == 0 && runtime.FuncForPC(address).Name() == "google.golang.org/grpc.invoke" {
		finalInvoker.Store(address)
	}
	return address == finalInvoker.Load()
}
