package middleware

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/adapter"
	"github.com/lastgood/lastgood/internal/storage"
)

// A Batch protects a read from many ids to a map. It saves item by item, so in
// an outage a batch that was never asked is answered from earlier ones. It is
// safe for concurrent use.
type Batch[ID comparable, V any] struct {
	base[ID, V]
}

// NewBatch adds a batch method to the cache. Its arguments are as for
// [NewMethod], with the options for Key and Value applying to one id and item.
// An item must depend on its own id alone.
func NewBatch[ID comparable, V any](cache *Cache, name string, scope Scope, opts *MethodOptions) (*Batch[ID, V], error) {
	b := &Batch[ID, V]{}
	if err := b.init(cache, name, scope, orZero(opts), nil); err != nil {
		return nil, err
	}
	return b, nil
}

// MissingError is the error of a batch that neither the backend nor the store
// could answer in full. The map that comes with it holds the other ids.
type MissingError[ID comparable] struct {
	IDs   []ID // in the order asked
	Cause error
}

// Error gives the number of ids, which may be private, and the cause.
func (e *MissingError[ID]) Error() string {
	return fmt.Sprintf("lastgood: %d of the batch's ids have no answer: %v", len(e.IDs), e.Cause)
}

// Unwrap returns the backend's error.
func (e *MissingError[ID]) Unwrap() error { return e.Cause }

// Partial marks the error of a batch's backend func as covering only the ids
// that its map leaves out. The items in the map are real answers, and are saved
// and returned. Without the mark, a map that comes with an error is ignored.
// Partial(nil) is nil.
func Partial(err error) error {
	if err == nil {
		return nil
	}
	return &partial{err}
}

type partial struct{ error }

func (p *partial) Unwrap() error { return p.error }

// Do asks the backend for ids and saves each item. An id that a good answer
// leaves out loses its stored item. If the backend fails, Do returns the stored
// items, and a *[MissingError] unless it has them all.
func (b *Batch[ID, V]) Do(ctx context.Context, ids []ID, backend func(context.Context, []ID) (map[ID]V, error)) (map[ID]V, Result, error) {
	if backend == nil {
		return nil, Result{}, errNoBackend
	}
	c := &call[map[ID]V]{}
	q := &items[ID, V]{batch: b, asked: slices.Clone(ids), backend: backend}
	seen := make(map[ID]bool, len(ids))
	q.ids, q.addresses = make([]ID, 0, len(ids)), make([]storage.Address, 0, len(ids))
	for _, id := range ids {
		if !seen[id] {
			seen[id] = true
			var a storage.Address
			problem := b.address(ctx, id, &a)
			q.ids, q.addresses = append(q.ids, id), append(q.addresses, a)
			c.keyless = cmp.Or(c.keyless, problem)
		}
	}

	err := c.run(ctx, b.core, b.options.Breaker, q)
	found := *c.value()
	if err == nil || c.Origin == Backend || c.Reason == ReasonCanceled {
		return found, c.Result, err
	}
	if c.Origin == None && (found == nil || !q.salvaged) {
		found = nil
	}
	missing := slices.DeleteFunc(slices.Clone(q.ids), func(id ID) bool {
		_, ok := found[id]
		return ok
	})
	return found, c.Result, &MissingError[ID]{missing, err}
}

// Wrap returns backend behind [Batch.Do].
func (b *Batch[ID, V]) Wrap(backend func(context.Context, []ID) (map[ID]V, error)) func(context.Context, []ID) (map[ID]V, error) {
	return func(ctx context.Context, ids []ID) (map[ID]V, error) {
		found, _, err := b.Do(ctx, ids, backend)
		return found, err
	}
}

// Forget deletes the items for ids, as [Method.Forget] does.
func (b *Batch[ID, V]) Forget(ctx context.Context, ids ...ID) error { return b.forget(ctx, ids...) }

// items is the question of a Batch.
type items[ID comparable, V any] struct {
	inProcess
	batch     *Batch[ID, V]
	asked     []ID // for the backend, which may reorder it
	ids       []ID // without repeats
	addresses []storage.Address
	backend   func(context.Context, []ID) (map[ID]V, error)
	salvaged  bool     // the backend's error was marked Partial
	salvage   map[ID]V // and came with these
}

func (q *items[ID, V]) id() (id questionID) {
	for i := range q.addresses {
		for j, b := range q.addresses[i].ID() {
			id.key[j] ^= b
		}
	}
	return id
}

func (q *items[ID, V]) stamp(now storage.Time) storage.Stamp {
	return q.batch.storage.StampAll(q.addresses, now)
}

func (q *items[ID, V]) fetch(ctx *backendContext, timeout time.Duration, a *adapter.Answer[map[ID]V]) {
	a.Value, a.Err = limited(ctx, timeout, q.asked, q.backend)
	if p, ok := a.Err.(*partial); ok { //nolint:errorlint // wrapped, it is about some other call's map
		a.Err, a.Effect, q.salvaged, q.salvage = p.error, adapter.Salvage, true, a.Value
	}
}

func (q *items[ID, V]) save(ctx *backendContext, found *map[ID]V, c *storage.Change, detached bool) (first unsaved) {
	for i, id := range q.ids {
		var problem unsaved
		if detached {
			problem = q.batch.unchanged(ctx.tracker.outer, id, &q.addresses[i])
		}
		switch item, ok := (*found)[id]; {
		case problem.cause != nil:
		case ok:
			problem = q.batch.put(&q.addresses[i], &item, c)
		case !q.salvaged:
			q.batch.table.QueueDelete(&q.addresses[i], c)
		}
		if first.cause == nil {
			first = problem
		} else if problem.cause != nil {
			q.batch.table.Skip(problem.reason, problem.cause)
		}
	}
	return first
}

// remove deletes every item that the error covers, since it does not say which
// id it is about. That records nothing as not found: those ids are just missing
// in an outage.
func (q *items[ID, V]) remove(c *storage.Change) {
	for i, id := range q.ids {
		if _, answered := q.salvage[id]; !answered {
			q.batch.table.QueueDelete(&q.addresses[i], c)
		}
	}
}

func (q *items[ID, V]) load(ctx context.Context, r *reading, into *map[ID]V) hit {
	found := make(map[ID]V, len(q.ids))
	h := hit{at: math.MaxInt64, tier: TierMemory}
	salvage, _ := r.salvage.(map[ID]V)
	for i, f := range q.batch.table.ReadAll(ctx, q.addresses, r.hurry) {
		if item, ok := salvage[q.ids[i]]; ok {
			found[q.ids[i]], h.at = item, min(h.at, r.salvagedAt)
			continue
		}
		if f.Stamp == 0 {
			continue
		}
		var item V
		if q.batch.decode(&f.Record, &item) {
			found[q.ids[i]] = item
			h.at, h.tier = min(h.at, f.At), max(h.tier, hitOf(&f).tier)
		}
	}
	if h.partial = len(found) < len(q.ids); len(found) == 0 {
		return hit{}
	}
	*into = found
	return h
}

// probe checks one id, so a batch's readiness is the share of its items.
func (q *items[ID, V]) probe(s *storage.Sample) {
	if len(q.ids) > 0 {
		i := rand.IntN(len(q.ids))
		q.batch.table.CheckSample(s, q.batch.keyParts(q.ids[i]), &q.addresses[i])
	}
}
