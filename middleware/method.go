package middleware

import (
	"context"
	"time"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/storage"
)

// A Method protects one read, from a key K to an answer V. It is safe for
// concurrent use.
type Method[K, V any] struct {
	base[K, V]
	lookups  pool[lookup[K, V]]
	adapteds pool[adapted[K, V]]
}

// NewMethod adds a method to the cache. Its name, in lower-case letters, digits
// and underscores, names its table and must be unique in the cache. Several
// arguments make a key struct. A nil opts means the defaults.
func NewMethod[K, V any](cache *Cache, name string, scope Scope, opts *MethodOptions) (*Method[K, V], error) {
	m := &Method[K, V]{}
	if err := m.init(cache, name, scope, orZero(opts), nil); err != nil {
		return nil, err
	}
	return m, nil
}

// Do asks the backend and saves its answer. If the backend fails, Do returns
// the last good answer and a nil error; with none, the backend's own error.
// The backend's context ends when Do returns. The caller owns the value.
func (m *Method[K, V]) Do(ctx context.Context, key K, backend func(context.Context, K) (V, error)) (value V, result Result, err error) {
	if backend == nil {
		return value, result, errNoBackend
	}
	q := m.lookups.get()
	q.method, q.key, q.backend = m, key, backend
	c := &q.call
	c.keyless = m.address(ctx, key, &q.address)
	err = c.run(ctx, m.core, m.options.Breaker, q)
	value, result = *c.value(), c.Result
	if !c.detached {
		m.lookups.put(q)
	}
	return value, result, err
}

// Wrap returns backend behind [Method.Do]. [Track] shows whether it fell back.
func (m *Method[K, V]) Wrap(backend func(context.Context, K) (V, error)) func(context.Context, K) (V, error) {
	return func(ctx context.Context, key K) (V, error) {
		value, _, err := m.Do(ctx, key, backend)
		return value, err
	}
}

// Forget deletes the answer for key, and for the user in ctx if the method is
// PerUser. It returns once the delete is in the store. If it fails, the answer
// is still hidden in this process, and the delete is retried.
func (m *Method[K, V]) Forget(ctx context.Context, key K) error { return m.forget(ctx, key) }

// lookup is the question of a Method.
type lookup[K, V any] struct {
	inProcess
	call    call[V]
	method  *Method[K, V]
	address storage.Address
	key     K
	backend func(context.Context, K) (V, error)
}

// inProcess is for a question whose answer holds nothing that must be released.
type inProcess struct{}

func (inProcess) detach()  {}
func (inProcess) discard() {}

func (q *lookup[K, V]) id() questionID { return questionID{key: q.address.ID()} }

func (q *lookup[K, V]) stamp(now storage.Time) storage.Stamp {
	return q.method.storage.Stamp(&q.address, now)
}

func (q *lookup[K, V]) fetch(ctx *backendContext, timeout time.Duration, a *adapter.Answer[V]) {
	a.Value, a.Err = limited(ctx, timeout, q.key, q.backend)
}

func (q *lookup[K, V]) save(ctx *backendContext, value *V, c *storage.Change, detached bool) unsaved {
	if detached {
		if problem := q.method.unchanged(ctx.tracker.outer, q.key, &q.address); problem.cause != nil {
			return problem
		}
	}
	return q.method.put(&q.address, value, c)
}

func (q *lookup[K, V]) remove(c *storage.Change) { q.method.table.QueueDelete(&q.address, c) }

func (q *lookup[K, V]) load(ctx context.Context, r *reading, into *V) hit {
	return q.method.get(ctx, &q.address, r, into)
}

func (q *lookup[K, V]) probe(s *storage.Sample) {
	q.method.table.CheckSample(s, q.method.keyParts(q.key), &q.address)
}
