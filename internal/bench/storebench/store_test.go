//go:build unix

package storebench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/lastgood/lastgood/internal/bench/shapes"
	"github.com/lastgood/lastgood/internal/testing/localpg"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

// A contestant is one way of keeping last good answers.
type contestant interface {
	save(ctx context.Context, id int64) error
	// flush returns when all that was saved is stored, and fails if any is not.
	flush(ctx context.Context) error
	// load is a call whose backend fails at once.
	load(ctx context.Context, id int64) (shapes.Account, error)
}

func account(id int64) shapes.Account {
	a := shapes.Medium
	a.ID = id
	return a
}

// byHand is what users write without the library: one statement for each call.
type byHand struct{ pool *pgxpool.Pool }

func newByHand(b *testing.B, url string) byHand {
	pool := testrig.Must(pgxpool.New(b.Context(), url))
	b.Cleanup(pool.Close)
	testrig.Must(pool.Exec(b.Context(), `CREATE TABLE answers (id bigint PRIMARY KEY, body bytea, expires timestamptz);
		CREATE INDEX ON answers (expires)`))
	return byHand{pool}
}

func (h byHand) save(ctx context.Context, id int64) error {
	_, err := h.pool.Exec(ctx, `INSERT INTO answers VALUES ($1, $2, now() + interval '30 days')
		ON CONFLICT (id) DO UPDATE SET body = excluded.body, expires = excluded.expires`, id, testrig.Must(json.Marshal(account(id))))
	return err
}

func (byHand) flush(context.Context) error { return nil }

func (h byHand) load(ctx context.Context, id int64) (a shapes.Account, _ error) {
	var body []byte
	if err := h.pool.QueryRow(ctx, `SELECT body FROM answers WHERE id = $1`, id).Scan(&body); err != nil {
		return a, err
	}
	return a, json.Unmarshal(body, &a)
}

// library is lastgood with its defaults.
type library struct {
	cache  *middleware.Cache
	method *middleware.Method[int64, shapes.Account]
}

func newLibrary(b *testing.B, location string) library {
	cache, _ := testrig.NewCache(b, teststore.Open(b, location), middleware.Options{})
	method := testrig.Must(middleware.NewMethod[int64, shapes.Account](cache, "accounts", middleware.Shared(), nil))
	testrig.Check(b, cache.Init(b.Context()))
	return library{cache, method}
}

func (l library) save(ctx context.Context, id int64) error {
	_, _, err := l.method.Do(ctx, id, func(context.Context, int64) (shapes.Account, error) { return account(id), nil })
	return err
}

func (l library) flush(ctx context.Context) error {
	err := l.cache.Flush(ctx)
	if skipped := l.cache.Stats().Methods["accounts"].Skipped; len(skipped) > 0 {
		return fmt.Errorf("answers were not saved: %v", skipped)
	}
	return err
}

var errOutage = middleware.Outage(errors.New("the backend is down"))

func (l library) load(ctx context.Context, id int64) (shapes.Account, error) {
	a, _, err := l.method.Do(ctx, id, func(context.Context, int64) (shapes.Account, error) { return shapes.Account{}, errOutage })
	return a, err
}

// onPostgres gives each contestant a new server. pgx has its default pool, and
// pgx32 one of 32 connections, whose commits share more syncs.
func onPostgres(b *testing.B, bench func(*testing.B, contestant)) {
	b.Run("lastgood", func(b *testing.B) { bench(b, newLibrary(b, localpg.ForTest(b).URL())) })
	b.Run("pgx", func(b *testing.B) { bench(b, newByHand(b, localpg.ForTest(b).URL())) })
	b.Run("pgx32", func(b *testing.B) { bench(b, newByHand(b, localpg.ForTest(b).URL()+"&pool_max_conns=32")) })
}

// spread makes a call for each id from first on, from several callers.
func spread(b *testing.B, callers int, first, count int64, call func(ctx context.Context, id int64) error) {
	group, ctx := errgroup.WithContext(b.Context())
	var next atomic.Int64
	for range callers {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				if err := call(ctx, first+i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testrig.Check(b, group.Wait())
}

// round is the calls of one iteration. That many saves fit the default write queue.
const round = 20_000

func saveRound(b *testing.B, c contestant, first int64) {
	spread(b, 128, first, round, c.save)
	testrig.Check(b, c.flush(b.Context()))
}

func reportPerCall(b *testing.B, calls int64) {
	b.ReportMetric(float64(b.Elapsed())/float64(calls), "ns/op")
	b.ReportMetric(float64(calls)/b.Elapsed().Seconds(), "calls/s")
}

// saves times distinct answers until they are stored.
func saves(b *testing.B, c contestant) {
	var done int64
	for ; b.Loop(); done += round {
		saveRound(b, c, done)
	}
	reportPerCall(b, done)
}

func reads(callers int, perRound int64) func(*testing.B, contestant) {
	return func(b *testing.B, c contestant) {
		read := func(ctx context.Context, i int64) error {
			id := i * 7919 % round
			a, err := c.load(ctx, id)
			if err == nil && a.ID != id {
				err = fmt.Errorf("got account %d for %d", a.ID, id)
			}
			return err
		}
		saveRound(b, c, 0)
		spread(b, callers, 0, perRound, read) // opens the connections
		var done int64
		for ; b.Loop(); done += perRound {
			spread(b, callers, done, perRound, read)
		}
		reportPerCall(b, done)
	}
}

func BenchmarkPostgresSaves(b *testing.B)    { onPostgres(b, saves) }
func BenchmarkPostgresReads(b *testing.B)    { onPostgres(b, reads(128, 5000)) }
func BenchmarkPostgresLoneRead(b *testing.B) { onPostgres(b, reads(1, 500)) }

func BenchmarkEmbeddedSaves(b *testing.B) { saves(b, newLibrary(b, teststore.SQLite(b))) }
