package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// Options are the settings of a store. Nil means the defaults. Giving one both
// here and in the URL is an error.
type Options struct {
	// Schema holds the store's tables, and is created if it is missing. The
	// default is "lastgood".
	Schema string

	// Password is that of the URL's user, and needs no percent-encoding.
	Password string

	// Configure edits the pool's settings once, before it is made.
	Configure func(*pgxpool.Config)

	// Logger hears when background clean-up fails. The default is [slog.Default].
	Logger *slog.Logger
}

// closeWait bounds each of Close's two waits: for the lock, and for the pool.
const closeWait = 3 * time.Second

// Store is a [store.Store] in one schema of a database. It is safe for concurrent use.
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	schema   string // quoted
	sql      statements

	// unnamed is set once a pooler has shown that it does not keep prepared statements.
	unnamed atomic.Bool
	tables  atomic.Pointer[map[string]uint32] // the ids of the tables last seen; nil until set up
	reads   gatherer
	writers chan struct{} // one token for each connection that is writing

	mu    sync.Mutex
	lease *lease          // the one that this store took last
	life  context.Context // ends at Close
	end   context.CancelFunc
	swept chan struct{}
}

var (
	_ store.Store    = (*Store)(nil)
	_ store.Scripter = (*Store)(nil)
)

// Open returns the store at a URL of the form
//
//	postgres://user:password@host:5432/database?sslmode=verify-full&schema=lastgood
//
// Apart from schema, the parameters and the PG* environment variables are those of
// [pgxpool.ParseConfig]. By default the pool has up to 8 connections, gives each 5
// seconds to connect, and of several hosts takes the primary.
//
// Open fails only on bad settings. It does not connect: each call does if need be.
func Open(url string, opts *Options) (*Store, error) {
	options := *cmp.Or(opts, new(Options))
	config, err := parseURL(url, &options)
	if err = cmp.Or(err, checkSchemaName(options.Schema)); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if options.Configure != nil {
		options.Configure(config)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return newStore(pool, true, options), nil
}

// FromPool returns a store that uses the caller's pool, and leaves it open at
// Close. The options for connecting do not apply, and are refused.
func FromPool(pool *pgxpool.Pool, opts *Options) (*Store, error) {
	options := *cmp.Or(opts, new(Options))
	if pool == nil {
		return nil, errors.New("postgres: the pool is nil")
	}
	if options.Password != "" || options.Configure != nil {
		return nil, errors.New("postgres: Password and Configure cannot change an existing pool; set them on it")
	}
	if err := checkSchemaName(options.Schema); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	return newStore(pool, false, options), nil
}

// A name that passes can stand in SQL between any kind of quotes.
var schemaName = regexp.MustCompile(`^\w{0,63}$`)

func checkSchemaName(name string) error {
	if !schemaName.MatchString(name) {
		return errors.New("the schema's name must be at most 63 letters, digits and underscores")
	}
	return nil
}

func newStore(pool *pgxpool.Pool, ownsPool bool, opts Options) *Store {
	// Writes that wait for a lock must leave connections for reads.
	half := max(1, int(pool.Stat().MaxConns())/2)
	s := &Store{
		pool:     pool,
		ownsPool: ownsPool,
		schema:   `"` + cmp.Or(opts.Schema, "lastgood") + `"`,
		writers:  make(chan struct{}, half),
		swept:    make(chan struct{}),
	}
	s.sql = newStatements(s.schema)
	s.life, s.end = context.WithCancel(context.Background())
	s.reads = gatherer{life: s.life, fetch: s.fetch, limit: min(half, maxFetches)}
	go s.maintain(opts.Logger)
	return s
}

// System returns the store's db.system.name in OpenTelemetry.
func (s *Store) System() string { return "postgresql" }

// Close implements [store.Store]. It takes a few seconds at most.
func (s *Store) Close() error {
	s.mu.Lock()
	first, held := s.life.Err() == nil, s.lease
	s.end()
	s.mu.Unlock()
	if !first {
		return nil
	}
	<-s.swept
	if held != nil {
		held.abandon()
	}
	if !s.ownsPool {
		return nil
	}
	// The pool waits for calls under way, and for a server that has stopped answering.
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(closeWait):
	}
	return nil
}

// usable reports why a call must not start.
func (s *Store) usable(ctx context.Context) error {
	if s.life.Err() != nil {
		return storeutil.ErrClosed
	}
	return ctx.Err()
}
