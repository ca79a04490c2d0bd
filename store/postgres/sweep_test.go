package postgres_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/postgres"
)

// pass makes all that is stored older, since the server's clock cannot be moved, and cleans up.
func pass(t *testing.T, admin client, db *postgres.Store, d time.Duration) {
	for _, table := range []string{"cells", "erased"} {
		admin.run(fmt.Sprintf("UPDATE %s SET due = due - interval '%d seconds'", table, int(d.Seconds())))
	}
	for range 100 { // a round is bounded in time
		testrig.Check(t, db.Sweep(bounded(t)))
		if admin.number("SELECT count(*) FROM cells WHERE due <= now()") == 0 {
			return
		}
	}
}

func TestExpiredCellsThenTombstonesAreRemoved(t *testing.T) {
	location := teststore.Postgres(t)
	db, admin := openWithTables(t, location, "answers"), connect(t, location)
	want := func(cells, tombstones, ranges int64) {
		t.Helper()
		got := [3]int64{
			admin.number("SELECT count(cell) FROM cells"), admin.number("SELECT count(*) - count(cell) FROM cells"),
			admin.number("SELECT count(*) FROM erased"),
		}
		if got != [3]int64{cells, tombstones, ranges} {
			t.Errorf("cells, tombstones and range deletes: %v, want %d, %d and %d", got, cells, tombstones, ranges)
		}
	}
	const expiring = 1200 // more than one step takes
	deleted := put(-2, 5, nil)
	deleted.Op = store.Delete
	mutations := []store.Mutation{put(-1, 5, []byte("kept")), deleted, deleteAll(1), deleteAll(2)}
	for row := range expiring {
		m := put(row, 5, []byte("brief"))
		m.TTL = time.Hour
		mutations = append(mutations, m)
	}
	testrig.Check(t, write(t, db, mutations...))

	pass(t, admin, db, store.TombstoneLife-10*time.Minute)
	testrig.Check(t, write(t, db, put(0, 4, []byte("late")), put(-2, 4, []byte("late")), put(-3, 2, []byte("late"))))
	want(1, expiring+1, 1)
	pass(t, admin, db, 2*time.Hour)
	want(1, 0, 0)
}

func TestTheSizeStaysFlatOverRoundsOfExpiry(t *testing.T) {
	location := teststore.Postgres(t)
	db, admin := openWithTables(t, location, "answers"), connect(t, location)
	const rounds, rows = 6, 1500
	var sizes []int64
	for round := range rounds {
		batch := make([]store.Mutation, rows)
		for i := range batch {
			batch[i] = put(round*rows+i, 1, make([]byte, 500+i%4*1000)) // some go out of line
			batch[i].TTL = time.Hour
			_, _ = rand.Read(batch[i].Cell)
		}
		testrig.Check(t, write(t, db, batch...))
		sizes = append(sizes, admin.number("SELECT pg_total_relation_size('cells')"))
		// Each round's tombstones last through the next.
		pass(t, admin, db, store.TombstoneLife*2/3)
		admin.run("VACUUM cells") // as autovacuum does within a minute
	}
	if sizes[rounds-1] > sizes[2]*11/10 {
		t.Errorf("the bytes after each round: %v", sizes)
	}
}
