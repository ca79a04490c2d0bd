package teststore

import (
	"context"

	"github.com/lastgood/lastgood/store"
)

func (b *bridge) Export(_ context.Context, table string, cursor []byte) (part []store.Mutation, next []byte, err error) {
	b.outside(func(ctx context.Context) { part, next, err = b.Store.(store.Exporter).Export(ctx, table, cursor) })
	return part, next, err
}

// Deleted finds nothing in a store that exports its deletes instead.
func (b *bridge) Deleted(_ context.Context, table string, keys []store.StampedKey) (deleted []bool, err error) {
	prober, ok := b.Store.(store.DeleteProber)
	if !ok {
		return make([]bool, len(keys)), nil
	}
	b.outside(func(ctx context.Context) { deleted, err = prober.Deleted(ctx, table, keys) })
	return deleted, err
}
