package cassandra

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gocql/gocql"
	"golang.org/x/sync/singleflight"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// closeWait bounds each of Close's two waits: for the lease, and for the driver.
const closeWait = 3 * time.Second

// Store is a [store.Store] in one keyspace. It is safe for concurrent use.
type Store struct {
	settings *settings

	conn    atomic.Pointer[conn]
	dialErr atomic.Pointer[error] // why conn is still nil
	tried   chan struct{}         // closed after the first attempt to connect
	dialler chan struct{}         // closed when no attempt is under way or to come

	tables   sync.Map // name to *table
	relearn  singleflight.Group
	before5  atomic.Bool // the server has no unified compaction
	hedges   chan struct{}
	laggards laggards

	mu    sync.Mutex
	lease *lease // the one that this store holds
	life  context.Context
	end   context.CancelFunc
}

var _ store.Store = (*Store)(nil)

// Open returns the store at a URL of the form
//
//	cassandra://user:password@host1,host2:9042/keyspace?dc=east&replication=3
//
// The last port given is that of the hosts with none. The parameters are dc,
// consistency and replication, as in [Options], and tls=true. Any of ca (a PEM
// file of roots), cert and key (PEM files of the client) and server_name also
// turns TLS on.
//
// Open fails only on bad settings. Until the store has connected, its calls
// return the reason why it has not.
func Open(url string, opts *Options) (*Store, error) {
	config := newSettings(opts)
	if err := config.parseURL(url); err != nil {
		return nil, fmt.Errorf("cassandra: %w", err)
	}
	s, err := newStore(config)
	if err != nil {
		return nil, err
	}
	go s.connect()
	return s, nil
}

// FromSession returns a store that uses the caller's session, and leaves it open
// at Close. The options for connecting do not apply, and are refused.
//
// Writes are batched with no regard to their replicas. While a node is down, each
// schema step waits out the session's MaxWaitSchemaAgreement, so keep that short.
//
// Set the session's WriteCoalesceWaitTime to 0, as [Open] does.
func FromSession(session *gocql.Session, keyspace string, opts *Options) (*Store, error) {
	config := newSettings(opts)
	config.keyspace = keyspace
	if session == nil || session.Closed() {
		return nil, errors.New("cassandra: the session is nil or closed")
	}
	if config.Username != "" || config.Password != "" || config.TLS != nil || config.LocalDC != "" || config.Configure != nil {
		return nil, errors.New("cassandra: Username, Password, TLS, LocalDC and Configure cannot change an existing session; set them on it")
	}
	s, err := newStore(config)
	if err != nil {
		return nil, err
	}
	s.conn.Store(&conn{session: session, consistency: config.Consistency, borrowed: true})
	close(s.dialler)
	return s, nil
}

func newSettings(opts *Options) *settings {
	if opts == nil {
		return new(settings)
	}
	return &settings{Options: *opts}
}

func newStore(config *settings) (*Store, error) {
	if err := config.finish(); err != nil {
		return nil, fmt.Errorf("cassandra: %w", err)
	}
	s := &Store{settings: config, tried: make(chan struct{}), dialler: make(chan struct{}), hedges: make(chan struct{}, maxHedges)}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// connect tries until it has a session, which from then on reconnects by itself.
func (s *Store) connect() {
	defer close(s.dialler)
	tried := sync.OnceFunc(func() { close(s.tried) })
	backoff := storeutil.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for {
		c, err := dial(s.settings)
		if err != nil {
			s.dialErr.Store(&err)
		}
		s.conn.Store(c)
		tried()
		if err == nil || backoff.Wait(s.life) != nil {
			return
		}
	}
}

// connection waits for the first attempt to connect, and for no later one.
func (s *Store) connection(ctx context.Context) (*conn, error) {
	if s.conn.Load() == nil {
		select {
		case <-s.tried:
		case <-s.life.Done():
		case <-ctx.Done():
			return nil, fmt.Errorf("cassandra: still connecting to %v: %w", s.settings.hosts, ctx.Err())
		}
	}
	if s.life.Err() != nil {
		return nil, storeutil.ErrClosed
	}
	if c := s.conn.Load(); c != nil {
		return c, ctx.Err()
	}
	return nil, *s.dialErr.Load()
}

// System returns the store's db.system.name in OpenTelemetry.
func (s *Store) System() string { return "cassandra" }

// Close implements [store.Store]. It takes a few seconds at most.
func (s *Store) Close() error {
	s.mu.Lock()
	first, held := s.life.Err() == nil, s.lease
	s.end()
	s.mu.Unlock()
	if !first {
		return nil
	}
	if held != nil {
		ctx, cancel := context.WithTimeout(context.Background(), closeWait)
		_ = held.Unlock(ctx) // or else it lapses
		cancel()
	}
	// The driver can be interrupted neither while it connects nor while it closes.
	connected, closed := s.conn.Load() != nil, make(chan struct{})
	go func() {
		defer close(closed)
		<-s.dialler
		if c := s.conn.Load(); c != nil {
			c.close()
		}
	}()
	if connected {
		select {
		case <-closed:
		case <-time.After(closeWait):
		}
	}
	return nil
}

// inParallel calls do for 0 to n-1, on this goroutine and up to limit-1 others.
func inParallel(n, limit int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var wg sync.WaitGroup
	for range min(n, limit) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
}
