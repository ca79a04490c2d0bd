package iface

import (
	"context"

	"github.com/lastgood/lastgood/middleware"
)

// An Item is the key of one id in a batch that has other arguments too.
type Item[K any, ID comparable] struct {
	Args *K // a pointer is comparable whatever K is; the key holds what it points to
	ID   ID
}

// Items pairs each id with the other arguments.
func Items[K any, ID comparable](args K, ids ...ID) []Item[K, ID] { return pair(&args, ids) }

func pair[K any, ID comparable](args *K, ids []ID) []Item[K, ID] {
	items := make([]Item[K, ID], len(ids))
	for i, id := range ids {
		items[i] = Item[K, ID]{args, id}
	}
	return items
}

// DoBatch is [middleware.Batch.Do] for a batch with other arguments. The backend
// and the caller see plain ids, in a [middleware.MissingError] too.
func DoBatch[K any, ID comparable, V any](
	ctx context.Context, batch *middleware.Batch[Item[K, ID], V], args K, ids []ID,
	backend func(context.Context, K, []ID) (map[ID]V, error),
) (map[ID]V, middleware.Result, error) {
	fetch := func(ctx context.Context, items []Item[K, ID]) (map[Item[K, ID]]V, error) {
		found, err := backend(ctx, args, idsOf(items))
		return rekey(found, func(id ID) Item[K, ID] { return Item[K, ID]{&args, id} }), err
	}
	found, result, err := batch.Do(ctx, pair(&args, ids), fetch)
	if missing, ok := err.(*middleware.MissingError[Item[K, ID]]); ok { //nolint:errorlint // a wrapped one is another call's
		err = &middleware.MissingError[ID]{IDs: idsOf(missing.IDs), Cause: missing.Cause}
	}
	return rekey(found, func(item Item[K, ID]) ID { return item.ID }), result, err
}

func idsOf[K any, ID comparable](items []Item[K, ID]) []ID {
	ids := make([]ID, len(items))
	for i, item := range items {
		ids[i] = item.ID
	}
	return ids
}

func rekey[From, To comparable, V any](from map[From]V, convert func(From) To) map[To]V {
	if from == nil {
		return nil
	}
	to := make(map[To]V, len(from))
	for key, value := range from {
		to[convert(key)] = value
	}
	return to
}
