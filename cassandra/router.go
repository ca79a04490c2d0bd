package cassandra

import (
	"context"
	"sync"

	"github.com/gocql/gocql"
)

// A route says which node should coordinate a request. It travels in the
// context, since the driver has no way to set a batch's routing key.
type route struct {
	partition []byte // nil for each node in turn
	avoid     bool   // any node but the partition's owner
}

type routeKey struct{}

func (r *route) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, routeKey{}, r)
}

// router is the driver's token-aware policy, led by routes. It sees only local
// nodes and no keyspace, and so picks the first local node on the ring, which is
// always a replica, without reading the driver's schema metadata.
type router struct {
	gocql.HostSelectionPolicy
	blank gocql.ExecutableQuery // a query of the session that is never run, for owner
}

func newRouter() *router {
	return &router{HostSelectionPolicy: gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())}
}

// Pick implements [gocql.HostSelectionPolicy].
func (r *router) Pick(query gocql.ExecutableQuery) gocql.NextHost {
	way, ok := query.Context().Value(routeKey{}).(*route)
	if !ok {
		way = new(route)
	}
	next := r.HostSelectionPolicy.Pick(keyed{query, way.partition})
	if way.avoid {
		next()
	}
	return next
}

// A node identifies a coordinator. Nil is any.
type node = *gocql.HostInfo

// owner returns the node to which a partition's requests go.
func (r *router) owner(partition []byte) node {
	if r != nil {
		if host := r.HostSelectionPolicy.Pick(keyed{r.blank, partition})(); host != nil {
			return host.Info()
		}
	}
	return nil
}

// keyed is a real query with another routing key. The policy of ScyllaDB's fork of
// the driver also asks a query for its partitioner, its table and its session.
type keyed struct {
	gocql.ExecutableQuery
	partition []byte
}

func (k keyed) GetRoutingKey() ([]byte, error) { return k.partition, nil }
func (k keyed) Keyspace() string               { return "" }

// localDC admits the nodes of one data centre: LOCAL_QUORUM means nothing if
// reads and writes go to different ones.
type localDC struct {
	mu          sync.Mutex
	name, other string
}

// Accept implements [gocql.HostFilter]. The first node that it sees is the first host to answer.
func (l *localDC) Accept(host *gocql.HostInfo) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	dc := host.DataCenter()
	if l.name == "" {
		l.name = dc
	}
	if dc == "" || dc == l.name {
		return true
	}
	l.other = dc
	return false
}

func (l *localDC) refused() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.other
}
