package middleware

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/policy"
)

// A backgroundCall is a backend call on a goroutine of its own, which can outlive
// its caller. Only soft timeouts and Reversed make them.
type backgroundCall[V any] struct {
	call   call[V] // its own copy
	cancel context.CancelFunc

	done     chan struct{} // closed when call and the next three are final
	err      error
	panicked any
	stack    string

	left  chan struct{} // closed if the caller leaves without the answer
	taken chan struct{} // closed if it takes it
	undo  func()        // to run at the end; set before left is closed
}

// startBackground starts the backend call. then runs once its answer is saved.
func (c *call[V]) startBackground(ctx context.Context, permit breaker.Permit, then func()) *backgroundCall[V] {
	c.op.detach()
	c.detached = true
	b := &backgroundCall[V]{
		call: *c, err: errAborted, undo: func() {},
		done: make(chan struct{}), left: make(chan struct{}), taken: make(chan struct{}),
	}
	if left := c.timingFor(ctx).Left; left != policy.Never {
		b.call.awaited = left
	}
	ctx, b.cancel = context.WithCancel(context.WithoutCancel(ctx))
	b.call.left, b.call.Result = b.left, Result{State: c.State}
	go func() {
		defer b.end(then)
		b.call.now = b.call.clock()
		b.err = b.call.fetchAndStore(ctx, permit)
	}()
	return b
}

// end is deferred by the goroutine.
func (b *backgroundCall[V]) end(then func()) {
	if b.panicked = recover(); b.panicked != nil {
		b.stack = callers()
	}
	close(b.done)
	then()
	select {
	case <-b.taken:
		return
	case <-b.left:
	}
	b.undo()
	b.call.op.discard()
	if bc := b.call.context; bc != nil {
		bc.discard()
	}
	if b.panicked != nil {
		// The panic's value may hold the key.
		b.call.table.Skip(SkipBackgroundPanic,
			fmt.Errorf("the backend func panicked with a %T after its caller had left, at%s", b.panicked, b.stack))
	}
}

// callers returns the goroutine's stack without the arguments, which may hold a key.
func callers() string {
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs)])
	var text strings.Builder
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		fmt.Fprintf(&text, "\n%s (%s:%d)", f.Function, f.File, f.Line)
	}
	return text.String()
}

func (b *backgroundCall[V]) finished() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// wait returns what the call brought, as if c had made it. If ctx ends first, it
// returns ctx's error and false, and the caller must leave.
func (b *backgroundCall[V]) wait(ctx context.Context, c *call[V]) (taken bool, err error) {
	select {
	case <-b.done:
	case <-ctx.Done():
		c.Reason, c.now = reasonOf(ctx.Err()), c.clock()
		return false, ctx.Err()
	}
	close(b.taken)
	c.Result, c.answer, c.change, c.verdict, c.now = b.call.Result, b.call.answer, b.call.change, b.call.verdict, c.clock()
	if b.panicked != nil {
		// The value must reach the caller's recover as it is, so the stack goes to the log.
		c.logger().Error("lastgood: the backend func panicked on another goroutine", "stack", b.stack)
		panic(b.panicked)
	}
	if bc := b.call.context; bc != nil {
		bc.follow(ctx)
	}
	return true, b.err
}

// ErrSlow is the Result.Cause of a fallback after [MethodOptions.SoftTimeout].
var ErrSlow = errors.New("lastgood: the backend is taking longer than the soft timeout")

// maxOverdue bounds the backend calls of one method that go on after a soft timeout.
const maxOverdue = 1024

// runWithSoftTimeout serves the stored answer if the backend outlasts the soft timeout.
func (c *call[V]) runWithSoftTimeout(ctx context.Context, permit breaker.Permit) error {
	// The backend's answer ends the read, so that a slow store cannot delay it.
	readCtx, stopRead := context.WithCancel(ctx)
	defer stopRead()
	b := c.startBackground(ctx, permit, stopRead)
	timer := time.NewTimer(c.options.SoftTimeout)
	defer timer.Stop()
	var h hit
	select {
	case <-readCtx.Done():
	case <-timer.C:
		c.now = c.clock()
		if h = c.load(readCtx, c.now.time, false); h.whole() && !b.finished() {
			c.leaveOverdue(b)
			c.serve(&h, ReasonSlow, ErrSlow)
			return nil
		}
	}
	taken, err := b.wait(ctx, c)
	if !taken {
		c.leaveOverdue(b)
		c.servePart(&h, err)
	}
	if !c.verdict.FallBack {
		return err
	}
	return c.fallBack(ctx, err)
}

// leaveOverdue leaves b to save its answer. One such call for a key is enough, so
// any other is cancelled, or a hung backend would collect one for every caller.
func (c *call[V]) leaveOverdue(b *backgroundCall[V]) {
	id, overdue := c.op.id(), &c.overdue
	if first, _ := overdue.begin(id, maxOverdue); first {
		b.undo = func() { overdue.end(id) }
	} else {
		b.cancel()
	}
	close(b.left)
}

// flights is a set of backend calls under way, at most one for each operation.
type flights struct {
	mu   sync.Mutex
	done map[operationID]chan struct{}
}

// begin adds id, unless it is there or limit are. If it is there, done closes when
// that flight ends.
func (f *flights) begin(id operationID, limit int) (first bool, done <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if other := f.done[id]; other != nil || len(f.done) >= limit {
		return false, other
	}
	if f.done == nil {
		f.done = map[operationID]chan struct{}{}
	}
	f.done[id] = make(chan struct{})
	return true, nil
}

func (f *flights) end(id operationID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.done[id])
	delete(f.done, id)
}
