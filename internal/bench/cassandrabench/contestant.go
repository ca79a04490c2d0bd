package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/middleware"
)

const (
	keyspace  = "bench"
	retention = 30 * 24 * time.Hour
)

// A contestant is one way of keeping last good answers in one table.
type contestant interface {
	// save is what a healthy call adds to its backend's time.
	save(ctx context.Context, key string, answer *Record) error
	// flush returns when all that was saved is in Cassandra, and fails if any is not.
	flush(ctx context.Context) error
	// load is a call whose backend fails at once.
	load(ctx context.Context, key string) (Record, error)
}

// byHand is what users write without the library.
type byHand struct {
	session        *gocql.Session
	insert, lookup string
}

func connect(addr string, coalesce bool) (*gocql.Session, error) {
	config := gocql.NewCluster(addr)
	if !coalesce {
		config.WriteCoalesceWaitTime = 0
	}
	return config.CreateSession()
}

func newByHand(ctx context.Context, session *gocql.Session, table, options string) (*byHand, error) {
	table = keyspace + "." + table
	return &byHand{
		session: session,
		insert:  fmt.Sprintf("INSERT INTO %s (key, body) VALUES (?, ?) USING TTL %.0f", table, retention.Seconds()),
		lookup:  fmt.Sprintf("SELECT body FROM %s WHERE key = ?", table),
	}, session.Query("CREATE TABLE IF NOT EXISTS " + table + " (key text PRIMARY KEY, body text) " + options).WithContext(ctx).Exec()
}

func (h *byHand) save(ctx context.Context, key string, answer *Record) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return h.session.Query(h.insert, key, body).WithContext(ctx).Exec()
}

func (h *byHand) flush(context.Context) error { return nil }

func (h *byHand) load(ctx context.Context, key string) (answer Record, _ error) {
	var body []byte
	if err := h.session.Query(h.lookup, key).WithContext(ctx).Scan(&body); err != nil {
		return answer, err
	}
	return answer, json.Unmarshal(body, &answer)
}

// library is lastgood with its defaults.
type library struct {
	cache  *middleware.Cache
	method *middleware.Method[string, Record]
}

func newLibrary(ctx context.Context, location, table string, memoryBytes int64) (*library, error) {
	db, err := cassandra.Open(location, nil)
	if err != nil {
		return nil, err
	}
	l := new(library)
	if l.cache, err = middleware.New(db, &middleware.Options{MemoryBytes: memoryBytes, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, err
	}
	if l.method, err = middleware.NewMethod[string, Record](l.cache, table, middleware.Shared(), nil); err != nil {
		return nil, err
	}
	return l, l.cache.Init(ctx)
}

func (l *library) save(ctx context.Context, key string, answer *Record) error {
	_, _, err := l.method.Do(ctx, key, func(context.Context, string) (Record, error) { return *answer, nil })
	return err
}

func (l *library) stats() middleware.MethodStats { return l.cache.Stats().Methods[l.method.Name()] }

func (l *library) flush(ctx context.Context) error {
	err := l.cache.Flush(ctx)
	if skipped := l.stats().Skipped; len(skipped) > 0 {
		return fmt.Errorf("answers were not saved: %v", skipped)
	}
	return err
}

var errOutage = errors.New("the backend is down")

func (l *library) load(ctx context.Context, key string) (Record, error) {
	answer, _, err := l.method.Do(ctx, key, func(context.Context, string) (Record, error) { return Record{}, errOutage })
	return answer, err
}
