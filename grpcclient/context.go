package grpcclient

import (
	"context"
	"reflect"
	"runtime"
	"strings"
	"time"
)

// fetchContext is the engine's context, as gRPC is given it.
type fetchContext struct {
	context.Context
	probe *probe
}

// Deadline is sent to the server. It leaves out the engine's last resort for a
// caller with no deadline, which cancels the call all the same.
func (f *fetchContext) Deadline() (time.Time, bool) {
	if c := f.probe.call; !c.ic.hasTimeout && !c.detached {
		return c.ctx.Deadline()
	}
	return f.Context.Deadline()
}

// AfterFunc lets package context follow the engine's context without a goroutine.
func (f *fetchContext) AfterFunc(do func()) (stop func() bool) {
	if parent, ok := f.Context.(interface{ AfterFunc(func()) func() bool }); ok {
		return parent.AfterFunc(do)
	}
	return context.AfterFunc(f.Context, do)
}

// Value notices dial-time credentials that look into the call's context, as they
// must if they are to differ by caller.
func (f *fetchContext) Value(key any) any {
	p := f.probe
	if !p.ran.Load() && !p.call.ic.adapter.PerUser() && mayNameCaller(key) && calledByCredentials() {
		p.unkeyed.Store(skipDialCredentials)
	}
	return f.Context.Value(key)
}

// mayNameCaller is false for the keys that gRPC and package context look up on
// every call. Of gRPC's, only the incoming metadata is not in the key already.
func mayNameCaller(key any) bool {
	if key == cancelKey {
		return false
	}
	t := reflect.TypeOf(key)
	return t == nil || !strings.HasPrefix(t.PkgPath(), "google.golang.org/grpc") || strings.Contains(t.Name(), "Incoming")
}

// cancelKey is what package context looks up to find a parent to be cancelled with.
var cancelKey = func() any {
	done, cancel := context.WithCancel(context.Background())
	cancel()
	spy := &keySpy{Context: done}
	_ = context.Cause(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

func calledByCredentials() bool {
	var callers [48]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers[:])])
	for {
		frame, more := frames.Next()
		if strings.HasSuffix(frame.Function, ".GetRequestMetadata") {
			return true
		}
		// Further up is the caller, who may be the credentials of another client.
		if !more || strings.HasSuffix(frame.Function, "grpcclient.(*call).Fetch") {
			return false
		}
	}
}
