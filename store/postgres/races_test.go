package postgres_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/postgres"
	"github.com/lastgood/lastgood/store/storeutil"
)

// The first write is held half-way, by a lock on a row that it must change, while the second arrives.
func TestNewestWinsWhenAPutAndARangeDeleteOverlap(t *testing.T) {
	x := []byte("x")
	outside := put(0, 5, x)
	outside.Key.Partition = []byte("q") // sorts last, and the range delete does not touch it
	deleteOutside := deleteAll(9)
	deleteOutside.Key.Partition = outside.Key.Partition
	for name, writes := range map[string][2][]store.Mutation{
		"put first":    {{put(1, 5, x), put(2, 10, x), outside}, {deleteAll(9)}},
		"delete first": {{deleteAll(9), deleteOutside}, {put(1, 5, x), put(2, 10, x)}},
	} {
		for _, isolation := range []string{"read%20committed", "serializable"} {
			t.Run(name+"/"+isolation, func(t *testing.T) {
				location := teststore.Postgres(t)
				url, schema := teststore.SplitPostgres(location)
				location = url + "&default_transaction_isolation=" + isolation + "&application_name=" + schema + "&schema=" + schema
				db, holder, watcher := openWithTables(t, location, "answers"), connect(t, location), connect(t, location)
				testrig.Check(t, write(t, db, outside))
				holder.run("BEGIN; SELECT FROM cells FOR UPDATE")

				var writers errgroup.Group
				for i, mutations := range writes {
					writers.Go(func() error { return write(t, db, mutations...) })
					waiting := "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = '" + schema + "'"
					for began := time.Now(); watcher.number(waiting) <= int64(i) && time.Since(began) < 5*time.Second; {
						time.Sleep(5 * time.Millisecond)
					}
				}
				holder.run("ROLLBACK")
				testrig.Check(t, writers.Wait())
				if left := scanAll(t, db); len(left) != 1 || left[0].Stamp != 10 {
					t.Errorf("the partition holds %v, want only the put that is newer than the delete", left)
				}
			})
		}
	}
}

func TestBatchesOfManyInstancesDoNotDeadlock(t *testing.T) {
	location, tables := teststore.Postgres(t), []string{"answers", "b", "c"}
	openWithTables(t, location, tables...)
	admin := connect(t, location)
	var instances errgroup.Group
	for seed := range uint64(6) {
		db, random := open(t, location), rand.New(rand.NewPCG(seed, 0))
		instances.Go(func() error {
			for round := range 15 {
				batch := make([]store.Mutation, 1+random.IntN(400))
				for i := range batch {
					m := put(random.IntN(150), int64(1+10*round+random.IntN(30)), []byte("x"))
					m.Table, m.TTL = tables[random.IntN(len(tables))], time.Nanosecond
					switch n := random.IntN(50); {
					case n == 0:
						m.Op, m.Rows = store.DeleteRange, store.Range{From: m.Key.Row, To: put(150+random.IntN(9), 0, nil).Key.Row}
					case n < 10:
						m.Op = store.Delete
					}
					batch[i] = m
				}
				if err := errors.Join(write(t, db, batch...), db.Sweep(bounded(t))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	testrig.Check(t, instances.Wait())
	if n := admin.number("SELECT count(*) FROM erased a, erased b WHERE a.low < b.low AND b.low < a.high"); n > 0 {
		t.Errorf("%d pairs of range deletes overlap", n)
	}
}

func TestTwelveInstancesMigrateAtOnce(t *testing.T) { twelveMigrate(t, teststore.Postgres(t)) }

// Three releases, whose types have different fields, start together on an empty database.
func twelveMigrate(t *testing.T, location string) {
	type instance interface {
		Init(context.Context) error
		save(from, to int) error
		serves(from, to int) error
	}
	var all []instance
	for range 4 {
		all = append(all, newService(t, open(t, location), middleware.Options{}, "offers", offerOf))
		{
			type offer struct{ Rate, Fee int }
			all = append(all, newService(t, open(t, location), middleware.Options{}, "offers", func(id int) offer { return offer{id, 2} }))
		}
		{
			type offer struct{ Note, Title string }
			all = append(all, newService(t, open(t, location), middleware.Options{}, "offers", func(int) offer { return offer{"n", "t"} }))
		}
	}
	var started errgroup.Group
	for i, s := range all {
		started.Go(func() error { return errors.Join(s.Init(bounded(t)), s.save(10*i, 10*i+10)) })
	}
	testrig.Check(t, started.Wait())
	for i := range all {
		testrig.Check(t, all[(i+3)%len(all)].serves(10*i, 10*i+10)) // another instance of the same release
	}
	schema := testrig.Must(open(t, location).Schema(bounded(t)))
	if fields := storeutil.FindType(&schema, "offer_t").Fields; len(fields) != 4 {
		t.Errorf("the type has %v, want title, rate, fee and note", fields)
	}
}

func TestTheLockOfADeadProcessLapsesAndThatOfALiveOneDoesNot(t *testing.T) {
	teststore.SkipIfShort(t)
	t.Parallel()
	kept, lapsing := teststore.Postgres(t), teststore.Postgres(t)
	live := testrig.Must(open(t, kept).Lock(bounded(t)))

	url, schema := teststore.SplitPostgres(lapsing)
	pool := testrig.Must(pgxpool.New(t.Context(), url))
	dead := testrig.Must(postgres.FromPool(pool, &postgres.Options{Schema: schema}))
	defer dead.Close() //nolint:errcheck // it has no server
	testrig.Must(dead.Lock(bounded(t)))
	pool.Close()
	testrig.Must(open(t, lapsing).Lock(bounded(t)))

	brief, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := open(t, kept).Lock(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a rival of the live holder got %v", err)
	}
	testrig.Check(t, live.Apply(bounded(t), createTable("answers")))
}

func TestAHolderThatWasPausedCannotChangeTheSchema(t *testing.T) {
	location := teststore.Postgres(t)
	db := open(t, location)
	paused := testrig.Must(db.Lock(bounded(t)))
	connect(t, location).run("UPDATE lastgood_store SET lock_owner = 'the next holder'")
	if err := paused.Apply(bounded(t), createTable("late")); !errors.Is(err, storeutil.ErrUnlocked) {
		t.Errorf("Apply returned %v", err)
	}
	if tables := testrig.Must(db.Schema(bounded(t))).Tables; len(tables) > 0 {
		t.Errorf("it made %v", tables)
	}
}
