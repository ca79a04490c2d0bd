package middleware

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/breaker"
)

// This file holds the calls whose backend func runs on a goroutine of its own:
// soft timeouts, and the misses and refreshes of Reversed mode.

// maxRefreshes bounds the backend calls of one method that nobody waits for.
const maxRefreshes = 64

// ErrSlow is the Result.Cause of a fallback after [MethodOptions.SoftTimeout].
var ErrSlow = errors.New("lastgood: the backend is taking longer than the soft timeout")

// An errand is a backend call that outlives its caller if need be.
type errand[V any] struct {
	call     call[V] // its own copy
	err      error
	panicked any

	done  chan struct{} // closed when the fields above are final
	taken chan bool     // whether the caller used them; sent once
}

// send starts an errand. then runs once its answer is saved.
func (c *call[V]) send(ctx context.Context, permit breaker.Permit, then func()) *errand[V] {
	c.q.detach()
	c.detached = true
	e := &errand[V]{call: *c, err: errAborted, done: make(chan struct{}), taken: make(chan bool, 1)}
	go func() {
		defer func() {
			e.panicked = recover()
			close(e.done)
			then()
			if <-e.taken {
				return
			}
			e.call.q.discard()
			if e.panicked != nil {
				// The panic's value may hold the key.
				e.call.table.Skip(skipPanic, fmt.Errorf("the backend func panicked with a %T after its caller had left", e.panicked))
			}
		}()
		e.call.now = e.call.storage.Now()
		e.call.Result = Result{State: e.call.State}
		e.err = e.call.ask(context.WithoutCancel(ctx), permit, e.call.options.Timeout)
	}()
	return e
}

func (e *errand[V]) abandon() { e.taken <- false }

func (e *errand[V]) finished() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// wait returns what the errand brought, as if the caller had made the call.
func (e *errand[V]) wait(ctx context.Context, c *call[V]) error {
	select {
	case <-e.done:
	case <-ctx.Done():
		e.abandon()
		c.Reason, c.now = reasonOf(ctx.Err()), c.storage.Now()
		return ctx.Err()
	}
	e.taken <- true
	c.Result, c.answer, c.change, c.now = e.call.Result, e.call.answer, e.call.change, c.storage.Now()
	if e.panicked != nil {
		panic(e.panicked)
	}
	return e.err
}

// softly serves the stored answer if the backend outlasts the soft timeout.
func (c *call[V]) softly(ctx context.Context, permit breaker.Permit) error {
	// The backend's answer ends the read, so that a slow store cannot delay it.
	readCtx, stopRead := context.WithCancel(ctx)
	defer stopRead()
	e := c.send(ctx, permit, stopRead)
	timer := time.NewTimer(c.options.SoftTimeout)
	defer timer.Stop()
	select {
	case <-readCtx.Done():
	case <-timer.C:
		c.now = c.storage.Now()
		if h := c.load(readCtx, false); h.whole() && !e.finished() {
			e.abandon()
			c.served(h, ReasonSlow, ErrSlow)
			return nil
		}
	}
	err := e.wait(ctx, c)
	if ctx.Err() != nil {
		return err
	}
	return c.fallBack(ctx, err)
}

// reversed reads the store first. Callers that miss together share one backend
// call, and then each reads its own copy of what that saved.
func (c *call[V]) reversed(ctx context.Context) error {
	limit := c.storage.ReadLimit(ctx, true)
	h := c.load(ctx, true)
	if h.whole() {
		c.served(h, ReasonReversed, nil)
		if after := c.options.RefreshAfter; after > 0 && c.Age > after {
			c.refresh(ctx)
		}
		return nil
	}

	// A read that gave up, to leave the backend time, has not shown a miss.
	gaveUp := c.storage.Now().Sub(c.now) >= limit-limit/50

	leading, done := c.lead(c.q.id(), 0)
	if !leading {
		select {
		case <-done:
		case <-ctx.Done():
			c.Reason = reasonOf(ctx.Err())
			return ctx.Err()
		}
		c.now = c.storage.Now()
		if h = c.load(ctx, true); h.whole() {
			c.served(h, ReasonReversed, nil)
			return nil
		}
		// It saved nothing. Its error is its own, so this call asks for itself.
	}

	permit, err := c.admit(ModeReversed)
	switch id := c.q.id(); {
	case err != nil:
		if leading {
			c.resign(id)
		}
	case leading:
		m := c.core
		err = c.send(ctx, permit, func() { m.resign(id) }).wait(ctx, c)
	default:
		c.now = c.storage.Now()
		err = c.ask(ctx, permit, c.budget(ctx))
	}
	// Once ctx has ended the errand may still be running, and holds the answer.
	if !h.partial && (!gaveUp || ctx.Err() != nil) {
		return err
	}
	return c.fallBack(ctx, err)
}

func (c *call[V]) refresh(ctx context.Context) {
	id, m := c.q.id(), c.core
	if leading, _ := m.lead(id, maxRefreshes); !leading {
		return
	}
	served := c.Result
	defer func() { c.Result = served }()
	permit, err := c.admit(ModeReversed)
	if err != nil {
		m.resign(id)
		return
	}
	c.send(ctx, permit, func() { m.resign(id) }).abandon()
}

// lead makes this call the one that asks the backend for id, unless another is
// or limit are. It returns a channel that closes when that other one is done.
func (m *core) lead(id questionID, limit int) (leading bool, done <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if done = m.asking[id]; done != nil || limit > 0 && len(m.asking) >= limit {
		return false, done
	}
	m.asking[id] = make(chan struct{})
	return true, nil
}

func (m *core) resign(id questionID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.asking[id])
	delete(m.asking, id)
}
