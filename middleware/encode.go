package middleware

import (
	"context"
	"errors"
	"sync"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/vault"
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

var errKeyChanged = errors.New("the caller changed the key while the backend was still using it; pass a copy")

// address hashes a key for the user in ctx.
func (b *base[K, S]) address(ctx context.Context, key K) (vault.Address, unsaved) {
	user, err := b.scope.who(ctx)
	if err != nil {
		return vault.Address{}, unsaved{skipNoUser, err}
	}
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	encoded, err := b.keys.Append(b.table.BeginKey(*buffer, user), key)
	if err != nil {
		return vault.Address{}, unsaved{skipKey, err}
	}
	*buffer = encoded
	return b.table.Address(encoded, vault.NoVariant, user), unsaved{}
}

// unchanged checks a key that the backend may have gone on reading after its
// caller had it back, so that an answer is never saved under another's key.
func (b *base[K, S]) unchanged(ctx context.Context, key K, a *vault.Address) unsaved {
	if again, _ := b.address(ctx, key); again != *a {
		return unsaved{skipKeyChanged, errKeyChanged}
	}
	return unsaved{}
}

// put saves value at a. One that cannot be stored still outdates the last.
func (b *base[K, S]) put(a *vault.Address, value S, c vault.Change) unsaved {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	encoded, err := b.cells.Append((*buffer)[:0], value)
	if err != nil {
		b.table.Delete(a, c)
		return unsaved{skipValue, err}
	}
	*buffer = encoded
	b.table.Put(a, encoded, c)
	return unsaved{}
}

// decode returns a private copy of a stored value, or counts a miss.
func (b *base[K, S]) decode(r vault.Record) (value S, ok bool) {
	var err error
	if r.Reader == nil {
		value, err = b.cells.Decode(r.Value)
	} else {
		value, err = r.Reader.(*codec.Reader[S]).Decode(r.Value)
	}
	if err != nil {
		b.table.Unusable(vault.MissCorrupt, err)
	}
	return value, err == nil
}

// get is the stored answer at a.
func (b *base[K, S]) get(ctx context.Context, a *vault.Address, r reading) (value S, h hit) {
	found := b.table.Read(ctx, a, r.now, r.hurry)
	if found.Stamp == 0 {
		return value, hit{}
	}
	value, ok := b.decode(found.Record)
	if !ok {
		return value, hit{}
	}
	return value, hitOf(found)
}

func (m *core) probe(s *vault.Sample, parts map[string]string, a vault.Address) {
	m.table.Probe(s, parts, &a, func(ctx context.Context) (int64, bool) { return m.table.Stored(ctx, a) })
}

// forget deletes the answers for keys, for the user in ctx.
func (b *base[K, S]) forget(ctx context.Context, keys ...K) error {
	addresses := make([]vault.Address, len(keys))
	for i, key := range keys {
		var problem unsaved
		if addresses[i], problem = b.address(ctx, key); problem.cause != nil {
			return failed("forget in "+b.name, problem.cause)
		}
	}
	return failed("forget in "+b.name, b.table.Forget(ctx, addresses...))
}
