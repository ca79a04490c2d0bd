package cassandra

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	// A node that has missed a change waits a minute before it fetches it.
	agreementLimit = 90 * time.Second
	// A node that neither answers nor changes its schema for this long is taken
	// for dead. It catches up when it returns.
	deadAfter = 5 * time.Second
)

// laggards remembers since when each node that differs has shown no sign of
// life, so that a dead one is waited for once and not at every step.
type laggards struct {
	mu    sync.Mutex
	nodes map[string]laggard
}

type laggard struct {
	version string
	since   time.Time
}

func (l *laggards) isDead(host, version string, answered bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.nodes == nil {
		l.nodes = map[string]laggard{}
	}
	if last, ok := l.nodes[host]; !ok || answered || last.version != version {
		l.nodes[host] = laggard{version, time.Now()}
	}
	return time.Since(l.nodes[host].since) > deadAfter
}

// agree waits until all live nodes have one schema, other than the version
// stale, and returns its version. The driver's own wait counts dead nodes too.
func (s *Store) agree(ctx context.Context, c *conn, stale string) (string, error) {
	began := time.Now()
	for {
		versions, answered, version, err := schemaVersions(ctx, c)
		// A step that found its work done leaves the version as it was.
		agreed := err == nil && (version != stale || time.Since(began) > deadAfter)
		for host, theirs := range versions {
			if theirs != version && !s.laggards.isDead(host, theirs, answered[host] != "") {
				agreed = false
			}
		}
		switch {
		case agreed:
			return version, nil
		case err != nil && (time.Since(began) > deadAfter || s.life.Err() != nil):
			return "", err
		case time.Since(began) > agreementLimit:
			return "", fmt.Errorf("cassandra: the nodes still disagree on the schema after %v (versions by host id: %v); see nodetool describecluster",
				agreementLimit, versions)
		}
		if err := storeutil.Sleep(ctx, 50*time.Millisecond); err != nil {
			return "", err
		}
	}
}

// schemaVersions returns each node's version, those that nodes gave themselves,
// and the last of these. Gossip covers the nodes that the session does not
// reach, but is a second or so behind.
func schemaVersions(ctx context.Context, c *conn) (all, answered map[string]string, last string, err error) {
	all, answered = map[string]string{}, map[string]string{}
	var host, version string
	err = c.rows(ctx, &request{cql: "SELECT host_id, schema_version FROM system.peers /* lastgood */"}, func() {
		if host != "" && version != "" {
			all[host] = version
		}
	}, &host, &version)
	// Queries with no partition go to each node in turn, but other queries take turns too.
	nodes := len(all) + 1
	for i := 0; err == nil && len(answered) < nodes && i < 3*nodes; i++ {
		err = c.rows(ctx, &request{cql: "SELECT host_id, schema_version FROM system.local WHERE key = 'local' /* lastgood */"}, func() {
			answered[host], last = version, version
		}, &host, &version)
	}
	maps.Copy(all, answered)
	return all, answered, last, explain(err)
}
