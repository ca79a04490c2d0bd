package middleware

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/storage"
)

// Adapter is for this module's other packages. It is not part of the stable API.
func (m *Method[K, V]) Adapter() adapter.Method[K, V] { return handle[K, V]{m} }

// Adapter is for this module's other packages. It is not part of the stable API.
func (c *Cache) Adapter() *storage.Storage { return c.storage }

type handle[K, V any] struct{ m *Method[K, V] }

func (h handle[K, V]) Do(ctx context.Context, ac adapter.Call[V]) (V, adapter.Served, error) {
	q := h.m.adapteds.get()
	q.method, q.call = h.m, ac
	c := &q.state
	q.address, c.keyless = h.address(ctx, ac.AppendKey)
	err := c.run(ctx, h.m.core, cmp.Or(ac.Breaker(), h.m.options.Breaker), q)
	if !c.detached {
		defer h.m.adapteds.put(q)
	}
	return *c.value(), adapter.Served{Fallback: c.Origin == Fallback, Reason: uint8(c.Reason), Tier: uint8(c.Tier), State: c.State, Age: c.Age, Cause: c.Cause}, err
}

func (h handle[K, V]) address(ctx context.Context, appendKey func([]byte) ([]byte, int)) (a storage.Address, problem unsaved) {
	user, err := h.m.scope.who(ctx)
	if err != nil {
		return a, unsaved{skipNoUser, err}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	key, resourceEnd := appendKey(h.m.table.BeginKey(*buffer, user))
	*buffer = key
	h.m.table.Locate(key, resourceEnd, user, &a)
	return a, unsaved{}
}

func (h handle[K, V]) Stored(ctx context.Context, ac adapter.Call[V]) (value V, ok bool) {
	a, problem := h.address(ctx, ac.AppendKey)
	if problem.cause != nil {
		return value, false
	}
	now := h.m.storage.Now()
	var r storage.Record
	ok = h.m.table.Peek(&a, now, &r) && h.m.decode(&r, &value)
	return value, ok
}

func (h handle[K, V]) resource(ctx context.Context, resource []byte) (storage.Address, unsaved) {
	return h.address(ctx, func(dst []byte) ([]byte, int) { return append(dst, resource...), storage.NoVariant })
}

func (h handle[K, V]) Forget(ctx context.Context, resource []byte) error {
	a, problem := h.resource(ctx, resource)
	if problem.cause != nil {
		return problem.cause
	}
	return h.m.table.DeleteResourceDurably(ctx, a)
}

func (h handle[K, V]) Drop(ctx context.Context, resource []byte) error {
	a, problem := h.resource(ctx, resource)
	if problem.cause == nil {
		c := h.m.change(&a)
		h.m.table.QueueDeleteResource(&a, &c)
	}
	return problem.cause
}

func (h handle[K, V]) Seed(ctx context.Context, key K, value V, age time.Duration) error {
	var a storage.Address
	problem := h.m.address(ctx, key, &a)
	if problem.cause == nil {
		c := h.m.change(&a)
		c.At = c.At.Add(-age)
		problem = h.m.put(&a, &value, &c)
	}
	return problem.cause
}

func (h handle[K, V]) Skip(reason, advice string) { h.m.table.Skip(reason, errors.New(advice)) }

func (h handle[K, V]) Watch(b *breaker.Breaker) func() { return h.m.watch(b) }

func (h handle[K, V]) PerUser() bool { return h.m.table.PerUser }

// adapted is the question of an adapter.
type adapted[K, V any] struct {
	state   call[V]
	method  *Method[K, V]
	call    adapter.Call[V]
	address storage.Address
}

func (q *adapted[K, V]) id() questionID { return questionID{key: q.address.ID()} }

func (q *adapted[K, V]) stamp(now storage.Time) storage.Stamp {
	return q.method.storage.Stamp(&q.address, now)
}

func (q *adapted[K, V]) fetch(ctx *backendContext, timeout time.Duration, a *adapter.Answer[V]) {
	*a = q.call.Fetch(ctx, timeout)
}

func (q *adapted[K, V]) save(_ *backendContext, value *V, c *storage.Change, _ bool) unsaved {
	return q.method.put(&q.address, value, c)
}

func (q *adapted[K, V]) remove(c *storage.Change) { q.method.table.QueueDelete(&q.address, c) }

func (q *adapted[K, V]) load(ctx context.Context, r *reading, into *V) hit {
	h := q.method.get(ctx, &q.address, r, into)
	if h.tier != 0 && !q.call.Usable(*into, max(0, q.method.storage.Now().Sub(h.at))) {
		return hit{}
	}
	return h
}

func (q *adapted[K, V]) probe(s *storage.Sample) {
	q.method.table.CheckSample(s, q.call.KeyParts(), &q.address)
}

func (q *adapted[K, V]) detach() { q.call.Detach() }

func (q *adapted[K, V]) discard() { q.call.Discard() }
