// Package localnode runs real Cassandra nodes on loopback, for tests, benchmarks
// and trying things out. It needs Java, a POSIX shell and, the first time, Maven.
//
// A node never outlives the process that started it, however that ends.
package localnode

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// DefaultVersion is the Cassandra that the store is developed against.
const DefaultVersion = "5.0.9"

// A Profile trades a node's speed against its safety.
type Profile int

// The profiles.
const (
	// Quick starts and changes its schema with the least work, and may not survive a restart.
	Quick Profile = iota
	// Durable syncs each write before it acknowledges it, so that a kill loses nothing.
	Durable
	// Stock has the JVM's and Cassandra's own defaults, for benchmarks.
	Stock
)

// Options are the settings of [Start]. The zero value is one quick node on free ports.
type Options struct {
	Nodes   int // 1 to 3, on 127.0.0.1 and up
	Port    int // for clients; the next Nodes+1 ports are used too
	Version string
	Profile Profile
	Heap    string // of each node; the default is 1G
	YAML    string // more lines for cassandra.yaml
}

// A Cluster is the nodes that share a directory. It is not safe for concurrent use.
type Cluster struct {
	Nodes []*Node

	opts       Options
	java, jars string
	lock       *flock.Flock
}

// Start starts the nodes, with any data that dir already holds, and returns
// once they have met. ctx bounds only the start.
func Start(ctx context.Context, dir string, opts Options) (c *Cluster, err error) {
	opts.Nodes, opts.Version, opts.Heap = cmp.Or(opts.Nodes, 1), cmp.Or(opts.Version, DefaultVersion), cmp.Or(opts.Heap, "1G")
	if opts.Nodes < 1 || opts.Nodes > len(tokens) {
		return nil, fmt.Errorf("a local cluster has 1 to %d nodes, not %d", len(tokens), opts.Nodes)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	c = &Cluster{opts: opts, lock: flock.New(filepath.Join(dir, "lock"))}
	for i := range opts.Nodes {
		c.Nodes = append(c.Nodes, &Node{cluster: c, index: i, home: filepath.Join(dir, fmt.Sprint("node", i+1))})
	}
	if c.java, err = findJava(ctx, opts.Version); err != nil {
		return nil, err
	}
	if c.jars, err = findJars(ctx, opts.Version); err != nil {
		return nil, err
	}
	if err := c.choosePort(ctx); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if mine, err := c.lock.TryLock(); !mine {
		return nil, cmp.Or(err, fmt.Errorf("other nodes are running in %s; stop them or choose another directory", dir))
	}
	if err := c.Revive(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// choosePort picks below the range that Linux gives to outgoing connections,
// one of which might take the port while the node starts or restarts.
func (c *Cluster) choosePort(ctx context.Context) (err error) {
	if c.opts.Port != 0 {
		return c.portsFree(ctx)
	}
	for range 20 {
		c.opts.Port = 20000 + 8*rand.IntN(1500)
		if err = c.portsFree(ctx); err == nil {
			break
		}
	}
	return err
}

func (c *Cluster) portsFree(ctx context.Context) error {
	for _, n := range c.Nodes {
		for _, addr := range []string{n.Addr(), n.storageAddr(), fmt.Sprint("127.0.0.1:", n.jmxPort())} {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
			if err != nil {
				return fmt.Errorf("%w (choose another port; on macOS, 127.0.0.2 and 127.0.0.3 need `sudo ifconfig lo0 alias`)", err)
			}
			_ = listener.Close()
		}
	}
	return nil
}

// URL returns the location of a keyspace with a replica on every node.
func (c *Cluster) URL(keyspace string) string {
	return fmt.Sprintf("cassandra://%s/%s?replication=%d", c.join((*Node).Addr), keyspace, len(c.Nodes))
}

func (c *Cluster) join(addr func(*Node) string) string {
	addrs := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addrs[i] = addr(n)
	}
	return strings.Join(addrs, ",")
}

// Revive starts every node that is not running, and waits until all see each
// other: a node takes clients before that, and would miss their schema changes.
func (c *Cluster) Revive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for _, n := range c.Nodes {
		if !n.Running() {
			if err := n.launch(); err != nil {
				return err
			}
		}
	}
	for _, n := range c.Nodes {
		if err := n.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Stop kills every node and frees the directory, whose data stays.
func (c *Cluster) Stop() {
	for _, n := range c.Nodes {
		n.Kill()
	}
	_ = c.lock.Unlock()
}
