package cassandra

import (
	"context"

	"github.com/lastgood/lastgood/store"
)

var _ store.Sizer = (*Store)(nil)

// Size implements [store.Sizer]. A node knows only its own files, so this is
// what one of them has of the keyspace, times the number of nodes. It counts
// every replica, and no write that is still in a memtable.
func (s *Store) Size(ctx context.Context) (store.Size, error) {
	c, err := s.connection(ctx)
	if err != nil {
		return store.Size{}, err
	}
	var mebibytes, sum int64
	usage := &request{
		cql:  "SELECT mebibytes FROM system_views.disk_usage WHERE keyspace_name = ? /* lastgood */",
		args: []any{s.settings.keyspace},
	}
	if err := c.rows(ctx, usage, func() { sum += mebibytes }, &mebibytes); err != nil {
		return store.Size{}, explain(err)
	}
	nodes := int64(1)
	peers := &request{cql: "SELECT peer FROM system.peers_v2 /* lastgood */"}
	if err := c.rows(ctx, peers, func() { nodes++ }, new(raw)); err != nil {
		return store.Size{}, explain(err)
	}
	return store.Size{Bytes: nodes * sum << 20, Estimated: true}, nil
}
