package middleware

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage"
)

// Why an answer was not saved, beside the storage's own reasons.
const (
	skipNoUser     = "no_user"
	skipKey        = "bad_key"
	skipKeyChanged = "key_changed"
	skipValue      = "bad_value"
	skipDisordered = "bad_interval"
	skipPanic      = "background_panic"
)

// core is the part of a method that does not depend on its types.
type core struct {
	name     string
	cache    *Cache
	storage  *storage.Storage
	table    *storage.Table
	scope    Scope
	options  MethodOptions
	observer *Observer

	latency  latency
	calls    [Fallback + 1]atomic.Uint64 // by origin
	canceled atomic.Uint64

	mu       sync.Mutex
	breakers map[*breaker.Breaker]struct{}
	asking   map[questionID]chan struct{} // Reversed misses and refreshes under way
}

// base is what Method, Batch and Interval share: keys of type K, and cells that
// each hold an S.
type base[K, S any] struct {
	*core
	keys  *codec.Key[K]
	cells *codec.Codec[S]
}

// init checks a method's arguments and adds it to the cache.
func (b *base[K, S]) init(cache *Cache, name string, scope Scope, o MethodOptions, merge func(context.Context, *storage.Address, []storage.Record) error) (err error) {
	defer func() { err = failed(fmt.Sprintf("method %q", name), err) }()
	if cache == nil {
		return errors.New("the cache is nil; make one with middleware.New")
	}
	if !scope.shared && scope.user == nil {
		return errNoScope
	}
	if o, err = o.withDefaults(name); err != nil {
		return err
	}
	var keyErr, valueErr error
	b.keys, keyErr = codec.NewKey[K](o.Key)
	b.cells, valueErr = codec.New[S](o.Value)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return err
	}
	if o.Breaker == nil {
		if o.Breaker, err = breaker.New(nil); err != nil {
			return err
		}
	}
	table, err := cache.storage.NewTable(storage.Spec{
		Name:      name,
		Schema:    codec.Method{Table: o.Table, Key: b.keys.Layout(), Value: b.cells.Layout()},
		PerUser:   !scope.shared,
		Retention: o.Retention,
		MaxAge:    o.MaxAge,
		NewReader: func(l *codec.Layout) (any, error) { return b.cells.Reader(l) },
		Merge:     merge,
	})
	if err != nil {
		return err
	}
	b.core = &core{
		name: name, cache: cache, storage: cache.storage, table: table, scope: scope, options: o, observer: cache.observer,
		breakers: map[*breaker.Breaker]struct{}{}, asking: map[questionID]chan struct{}{},
	}
	cache.onClose(b.watch(o.Breaker))
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.methods = append(cache.methods, b.core)
	return nil
}

// Name returns the method's name.
func (m *core) Name() string { return m.name }

// Breaker returns the method's breaker.
func (m *core) Breaker() *breaker.Breaker { return m.options.Breaker }

func (m *core) watch(b *breaker.Breaker) (stop func()) {
	m.mu.Lock()
	m.breakers[b] = struct{}{}
	m.mu.Unlock()
	unwatch := func() {}
	if m.observer != nil {
		unwatch = b.Watch(func(t breaker.Transition) { m.observer.Transition(m.name, t) })
	}
	return func() {
		unwatch()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.breakers, b)
	}
}

func (m *core) worstState() breaker.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	worst := m.options.Breaker.State()
	for b := range m.breakers {
		if state := b.State(); state == breaker.Open || worst == breaker.Closed {
			worst = state
		}
	}
	return worst
}

// change describes a write that no backend call made, or one about to begin.
func (m *core) change(a *storage.Address) storage.Change {
	now := m.storage.Now()
	return storage.Change{Stamp: m.storage.Stamp(a, now), At: now, Now: now}
}

// unsaved is why an answer is not saved. The zero value means that it is.
type unsaved struct {
	reason string
	cause  error
}
