// Package adapter is what this module's adapters need of the engine beyond its
// public API. They get a [Method] from middleware.Method.Adapter.
package adapter

import (
	"context"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/classify"
)

// Method is an adapter's handle on one method.
type Method[K, V any] interface {
	// Do runs one call through the engine. It returns the stored value if
	// Served.Fallback is set. Otherwise it returns the Value and Err of the
	// call's Answer, or an error of its own if it has no Answer to give.
	Do(ctx context.Context, call Call[V]) (V, Served, error)

	// Stored returns the answer that call would fall back on, if there is one
	// that needs no wait for the store.
	Stored(ctx context.Context, call Call[V]) (V, bool)

	// Drop queues a delete of every variant of a resource in ctx's scope. It
	// fails if the scope is PerUser and ctx has no user.
	Drop(ctx context.Context, resource []byte) error

	// Forget is Drop, and returns once the store has the delete.
	Forget(ctx context.Context, resource []byte) error

	// Seed saves v as if the backend had given it age ago.
	Seed(ctx context.Context, key K, v V, age time.Duration) error

	// Skip counts something that was not saved, and logs the first of each
	// reason, a short snake_case word. The advice holds no key or value.
	Skip(reason, advice string)

	// Watch shows a breaker of the adapter's own in Stats and to the Observer.
	Watch(b *breaker.Breaker) (stop func())

	// PerUser reports whether the method's scope is PerUser.
	PerUser() bool
}

// Call is one call whose key, breaker, timeout and verdict the adapter decides.
// Its methods run on the caller's goroutine unless they say otherwise.
type Call[V any] interface {
	// AppendKey appends the canonical bytes of the resource and then of the
	// variant, and returns the length of dst at the end of the resource. The
	// engine adds the method and the user.
	AppendKey(dst []byte) (key []byte, resourceEnd int)

	// KeyParts returns the parts of the key by name, so that readiness can name
	// one that never repeats. It is called for a few sampled calls.
	KeyParts() map[string]string

	// Breaker returns the breaker for this call; nil means the method's.
	Breaker() *breaker.Breaker

	// Fetch asks the backend, at most once, and gives up after timeout unless
	// that is zero. The engine never cancels ctx, so a stream may outlive Fetch.
	Fetch(ctx context.Context, timeout time.Duration) Answer[V]

	// Usable reports whether a stored value may answer this call. After Detach
	// it may run while Fetch does.
	Usable(v V, age time.Duration) bool

	// Detach says that Fetch will run on another goroutine, with a context that
	// the caller's cancellation does not reach, and perhaps after Do returns.
	Detach()

	// Discard says that the Answer from Fetch will not reach the caller. After
	// Detach it may run on any goroutine.
	Discard()
}

// Answer is what the backend said.
type Answer[V any] struct {
	Value V
	// Err is set for every outcome but Good; it is Result.Cause on a fallback.
	Err error
	// Outcome is the verdict; Unknown leaves it to the method's classifier. The
	// engine still judges cancellation and timeouts by the context and the clock.
	Outcome classify.Outcome
	// Effect is what a Good answer does to the stored one.
	Effect Effect
	// Unsaved says why a Good answer's Effect is not Replace, if that is a loss.
	Unsaved *Unsaved
}

// Unsaved is a reason for not saving an answer. It is counted, logged once, and
// reported by a warm-up.
type Unsaved struct {
	Reason string // a short snake_case word
	Advice string // it holds no key or value
}

func (u *Unsaved) Error() string { return u.Advice }

// Effect is what a good answer does to the stored one.
type Effect uint8

// The effects of a good answer.
const (
	Replace Effect = iota // save Value
	Keep                  // it says nothing about the stored answer
	Remove                // it outdates the stored answer, but cannot be saved
	Salvage               // save Value although the call failed
)

// Served says whether a stored answer was used.
type Served struct {
	Fallback bool
	// The rest is as in middleware.Result, which this package cannot import.
	Reason, Tier uint8
	State        breaker.State
	Age          time.Duration
	Cause        error
}

// Hint is an error with which an ordinary backend func steers its own verdict.
// The classifiers see the func's value and Show, and the caller gets Err.
type Hint struct {
	Err       error
	Show      error
	Otherwise classify.Outcome // the verdict if no classifier recognises Show
}

func (h *Hint) Error() string { return h.Err.Error() }

// Unwrap returns Err.
func (h *Hint) Unwrap() error { return h.Err }
