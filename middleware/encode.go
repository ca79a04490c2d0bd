package middleware

import (
	"context"
	"errors"
	"sync"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// A pool spares a call the allocation of its state.
type pool[T any] struct{ idle sync.Pool }

func (p *pool[T]) get() *T {
	if t, ok := p.idle.Get().(*T); ok {
		return t
	}
	return new(T)
}

// put wipes t, so that nothing of one call reaches the next.
func (p *pool[T]) put(t *T) {
	*t = *new(T)
	p.idle.Put(t)
}

var errKeyChanged = errors.New("the caller changed the key while the backend was still using it; pass a copy")

// address hashes a key for the user in ctx.
func (b *base[K, S]) address(ctx context.Context, key K, into *storage.Address) unsaved {
	user, err := b.scope.who(ctx)
	if err != nil {
		return unsaved{skipNoUser, err}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	encoded, err := b.keys.Append(b.table.BeginKey(*buffer, user), key)
	if err != nil {
		return unsaved{skipKey, err}
	}
	*buffer = encoded
	b.table.Locate(encoded, storage.NoVariant, user, into)
	return unsaved{}
}

// unchanged checks a key that the backend may have gone on reading after its
// caller had it back, so that an answer is never saved under another's key.
func (b *base[K, S]) unchanged(ctx context.Context, key K, a *storage.Address) unsaved {
	var again storage.Address
	if b.address(ctx, key, &again); again != *a {
		return unsaved{skipKeyChanged, errKeyChanged}
	}
	return unsaved{}
}

// put saves value at a. One that cannot be stored still outdates the last.
func (b *base[K, S]) put(a *storage.Address, value *S, c *storage.Change) unsaved {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	encoded, err := b.cells.Append((*buffer)[:0], *value)
	if err != nil {
		b.table.QueueDelete(a, c)
		return unsaved{skipValue, err}
	}
	*buffer = encoded
	b.table.Put(a, encoded, c)
	return unsaved{}
}

// decode makes a private copy of a stored value, or counts a miss.
func (b *base[K, S]) decode(r *storage.Record, into *S) (ok bool) {
	var err error
	if r.Reader == nil {
		*into, err = b.cells.Decode(r.Value)
	} else {
		*into, err = r.Reader.(*codec.Reader[S]).Decode(r.Value)
	}
	if err != nil {
		b.table.Unusable(storage.MissCorrupt, err)
	}
	return err == nil
}

// get is the stored answer at a.
func (b *base[K, S]) get(ctx context.Context, a *storage.Address, r *reading, into *S) hit {
	var found storage.Found
	if b.table.Read(ctx, a, r.now, r.hurry, &found); found.Stamp == 0 || !b.decode(&found.Record, into) {
		return hit{}
	}
	return hitOf(&found)
}

// forget deletes the answers for keys, for the user in ctx.
func (b *base[K, S]) forget(ctx context.Context, keys ...K) error {
	addresses := make([]storage.Address, len(keys))
	for i, key := range keys {
		if problem := b.address(ctx, key, &addresses[i]); problem.cause != nil {
			return failed("forget in "+b.name, problem.cause)
		}
	}
	return failed("forget in "+b.name, b.table.DeleteDurably(ctx, addresses...))
}
