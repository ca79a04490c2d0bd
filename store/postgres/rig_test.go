package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/postgres"
)

// patience bounds what should take far less, even on a loaded machine.
const patience = time.Minute

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, location string) *postgres.Store {
	return teststore.Open(t, location).(*postgres.Store)
}

func createTable(name string) codec.Step {
	return codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: name}}
}

func openWithTables(t *testing.T, location string, tables ...string) *postgres.Store {
	db := open(t, location)
	lock := testrig.Must(db.Lock(bounded(t)))
	for _, table := range tables {
		testrig.Check(t, lock.Apply(bounded(t), createTable(table)))
	}
	testrig.Check(t, lock.Unlock(bounded(t)))
	return db
}

func put(row int, stamp int64, cell []byte) store.Mutation {
	key := store.Key{Partition: []byte("p"), Row: fmt.Appendf(nil, "%06d", row)}
	return store.Mutation{Op: store.Put, Table: "answers", Key: key, Stamp: stamp, Cell: cell}
}

func deleteAll(stamp int64) store.Mutation {
	return store.Mutation{Op: store.DeleteRange, Table: "answers", Key: store.Key{Partition: []byte("p")}, Stamp: stamp}
}

func write(t *testing.T, db store.Store, mutations ...store.Mutation) error {
	return errors.Join(db.Write(bounded(t), mutations)...)
}

func scanAll(t *testing.T, db store.Store) []store.Entry {
	return testrig.Must(db.Scan(bounded(t), "answers", []byte("p"), []store.Range{{}}))
}

// A client is a plain connection, whose search path is the store's schema.
type client struct {
	t *testing.T
	*pgx.Conn
}

func connect(t *testing.T, location string) client {
	url, schema := teststore.SplitPostgres(location)
	c := client{t, testrig.Must(pgx.Connect(bounded(t), url))}
	t.Cleanup(func() { _ = c.Close(context.Background()) })
	c.run(`SET search_path = "` + schema + `"`)
	return c
}

func (c client) run(script string) {
	c.t.Helper()
	testrig.Check(c.t, c.PgConn().Exec(bounded(c.t), script).Close())
}

func (c client) number(query string) (n int64) {
	c.t.Helper()
	testrig.Check(c.t, c.QueryRow(bounded(c.t), query).Scan(&n))
	return n
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

// A service is an instance with one method, whose answers follow from their ids.
type service[V comparable] struct {
	*middleware.Cache
	t      *testing.T
	method *middleware.Method[int, V]
	answer func(id int) V
}

type offer struct {
	Title string
	Rate  int
}

func offerOf(id int) offer { return offer{fmt.Sprint("offer ", id), id} }

func newService[V comparable](t *testing.T, db store.Store, opts middleware.Options, name string, answer func(int) V) *service[V] {
	opts.ReadTimeout = patience
	cache, _ := testrig.NewCache(t, db, opts)
	return &service[V]{cache, t, testrig.Must(middleware.NewMethod[int, V](cache, name, middleware.Shared(), nil)), answer}
}

// call makes healthy calls for the ids from one up to, but not including, the other.
func (s *service[V]) call(from, to int) {
	for id := from; id < to; id++ {
		_, _, err := s.method.Do(s.t.Context(), id, func(context.Context, int) (V, error) { return s.answer(id), nil })
		if err != nil {
			s.t.Error(err)
		}
	}
}

func (s *service[V]) save(from, to int) error {
	s.call(from, to)
	return s.Flush(bounded(s.t))
}

func (s *service[V]) serves(from, to int) error {
	for id := from; id < to; id++ {
		got, _, err := s.method.Do(s.t.Context(), id, func(context.Context, int) (none V, _ error) {
			return none, middleware.Outage(errors.New("down"))
		})
		if err != nil || got != s.answer(id) {
			return errors.Join(fmt.Errorf("id %d is served as %v", id, got), err)
		}
	}
	return nil
}
