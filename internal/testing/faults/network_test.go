package faults

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/postgres"
)

type flow int

const (
	flowing  flow = iota
	stalled       // connections stay open, and no byte moves
	refusing      // connections are closed, old and new
)

// A proxy stands between the driver and the first node that it dials.
type proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	flow    flow
	node    string
	conns   []net.Conn
}

func newProxy(t *testing.T) *proxy {
	p := &proxy{listener: testrig.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))}
	p.changed.L = &p.mu
	p.running.Go(func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = p.listener.Close()
		p.set(refusing)
		p.running.Wait()
	})
	return p
}

func (p *proxy) open(location string) store.Store {
	if strings.HasPrefix(location, "postgres") {
		return testrig.Must(postgres.Open(location, &postgres.Options{Configure: func(c *pgxpool.Config) { c.ConnConfig.DialFunc = p.DialContext }}))
	}
	return testrig.Must(cassandra.Open(location, &cassandra.Options{Configure: func(c *gocql.ClusterConfig) { c.Dialer = p }}))
}

func (p *proxy) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	p.mu.Lock()
	if p.node == "" {
		p.node = address
	}
	p.mu.Unlock()
	return new(net.Dialer).DialContext(ctx, network, p.listener.Addr().String())
}

func (p *proxy) set(f flow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flow = f; f == refusing {
		for _, c := range p.conns {
			_ = c.Close()
		}
		p.conns = nil
	}
	p.changed.Broadcast()
}

func (p *proxy) serve(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flow != refusing {
		if node, err := new(net.Dialer).DialContext(context.Background(), "tcp", p.node); err == nil {
			p.conns = append(p.conns, client, node)
			p.running.Go(func() { p.pump(node, client) })
			p.running.Go(func() { p.pump(client, node) })
			return
		}
	}
	_ = client.Close()
}

func (p *proxy) pump(to, from net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		p.mu.Lock()
		for p.flow == stalled {
			p.changed.Wait()
		}
		p.mu.Unlock()
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// A node whose disk is full stops serving clients, by Cassandra's default
// commit_failure_policy and disk_failure_policy. To them that is "refusing".
func TestCallsGoOnWhileCassandraCannotBeReached(t *testing.T) { callsGoOn(t, teststore.Cassandra) }

func TestCallsGoOnWhilePostgresCannotBeReached(t *testing.T) {
	teststore.SkipIfShort(t)
	callsGoOn(t, teststore.Postgres)
}

func callsGoOn(t *testing.T, newLocation func(testing.TB) string) {
	for name, fault := range map[string]flow{"stalled": stalled, "refusing": refusing} {
		t.Run(name, func(t *testing.T) {
			location, p := newLocation(t), newProxy(t)
			opts := middleware.Options{ReadTimeout: 500 * time.Millisecond, CloseTimeout: time.Second}
			s := start(t, p.open(location), opts)
			s.save("stored", 1, 100)
			s.save("deleted", 1, 100)
			s.flush()

			// Nothing heals until these have returned, so none of them waits for the store.
			p.set(fault)
			const keys = 400 // enough bytes to fill the sockets' buffers
			for key := range keys {
				s.save(fmt.Sprint(key), 2, 30<<10)
			}
			s.gone("deleted")
			s.want("7", 2)
			s.want("deleted", 0)
			s.want("stored", 0)
			if s.stats().Unusable["store_error"] == 0 {
				t.Error("the failed reads were not counted")
			}
			wantWords(t, s.flushWithin(time.Second), "had not reached the store")

			// One instance starts during the fault and outlasts it, and one does not.
			patient, hasty := start(t, p.open(location), opts), start(t, p.open(location), opts)
			patient.save("late", 3, 100)
			hasty.save("lost", 3, 100)
			wantWords(t, hasty.cache.Close(), "lost 1 answers")

			p.set(flowing)
			s.flush()
			patient.flush()
			reader := start(t, teststore.Open(t, location), middleware.Options{})
			for key := range keys {
				reader.want(fmt.Sprint(key), 2)
			}
			reader.want("stored", 1)
			reader.want("late", 3)
			reader.want("deleted", 0)

			p.set(fault)
			s.save("lost", 4, 100)
			wantWords(t, s.cache.Close(), "lost 1 answers")
			testrig.Check(t, patient.cache.Close())
			testrig.Check(t, reader.cache.Close())
			wantNoGoroutines(t)
		})
	}
}
