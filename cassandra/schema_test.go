package cassandra_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

var (
	createNoteType = codec.Step{Kind: codec.CreateType, Type: codec.UDT{Name: "note_t", Fields: []codec.Field{{Name: "text", Type: "text"}}}}
	createNotes    = codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: "notes", Cell: "note_t"}}
)

// note is a put of a note_t with the given fields.
func note(id int, fields ...string) store.Mutation {
	m := store.Mutation{Op: store.Put, Table: "notes", Key: store.Key{Partition: fmt.Append(nil, id)}, Stamp: 1}
	for _, f := range fields {
		m.Cell = append(append(m.Cell, 0, 0, 0, byte(len(f))), f...)
	}
	return m
}

func TestMissingKeyspaceGivesAStatementThatWorks(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	db := open(t, regexp.MustCompile(`replication=[^&]*&?`).ReplaceAllString(location, ""), nil)
	_, lockErr := db.Lock(ctx)
	wantError(t, lockErr, "replication=3")
	_, err := db.Schema(ctx)
	wantError(t, err, "or run: CREATE KEYSPACE")

	_, statement, _ := strings.Cut(err.Error(), "or run: ")
	session, _ := client(t, location)
	testrig.Check(t, session.Query(strings.Replace(statement, ": 3}", ": 1}", 1)).Exec()) // there may be only one node
	apply(t, db, createNoteType)
}

func TestTableOptions(t *testing.T) {
	location := teststore.Cassandra(t)
	apply(t, open(t, location, nil), createNoteType, createNotes)
	apply(t, open(t, location, &cassandra.Options{TableOptions: "gc_grace_seconds = 999999;\n"}),
		codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: "custom"}})

	session, keyspace := client(t, location)
	describe := func(table string) string {
		var compression, compaction map[string]string
		var grace int
		testrig.Check(t, session.Query(`SELECT compression, compaction, gc_grace_seconds FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?`,
			keyspace, table).Scan(&compression, &compaction, &grace))
		return fmt.Sprint(compression["class"], " ", compaction["class"], " ", grace)
	}
	for table, want := range map[string]string{"notes": `Zstd.*(Unified|Leveled).* 864000`, "custom": `LZ4.* 999999`} {
		if got := describe(table); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s has %s, want %s", table, got, want)
		}
	}
}

func TestRowThatTheServerRefusesDoesNotSinkItsBatch(t *testing.T) {
	db, ctx := open(t, teststore.Cassandra(t), nil), bounded(t)
	apply(t, db, createNoteType, createNotes)
	mutations := []store.Mutation{note(0, "a"), note(1, "not UTF-8 \xff"), note(2, "c"), note(3, "d", "a field too many"), note(4, "e")}
	errs := db.Write(ctx, mutations)
	if len(errs) != len(mutations) || !errors.Is(errs[1], store.ErrInvalid) {
		t.Fatalf("got %v", errs)
	}
	wantError(t, errs[3], "more fields")
	for _, i := range []int{0, 2, 4} {
		got, err := db.Get(ctx, "notes", []store.Key{mutations[i].Key})
		testrig.Check(t, errors.Join(errs[i], err))
		equal(t, got[0].Cell, mutations[i].Cell)
	}
}

func TestDroppedTableIsMissingUntilItIsMadeAgain(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	reader, writer := open(t, location, nil), open(t, location, nil)
	apply(t, reader, createNoteType, createNotes)
	use := func() (writeErr, readErr error) {
		writeErr = errors.Join(writer.Write(ctx, []store.Mutation{note(0, "a"), note(1, "b")})...)
		_, readErr = reader.Get(ctx, "notes", []store.Key{note(0).Key})
		return writeErr, readErr
	}
	testrig.Check(t, errors.Join(use()))

	session, keyspace := client(t, location)
	for _, drop := range []string{"TABLE " + keyspace + ".notes", "KEYSPACE " + keyspace} {
		testrig.Check(t, session.Query("DROP "+drop).Exec())
		if writeErr, readErr := use(); !errors.Is(writeErr, store.ErrNoTable) || !errors.Is(readErr, store.ErrNoTable) {
			t.Errorf("after DROP %s, got %v and %v, want ErrNoTable", drop, writeErr, readErr)
		}
		apply(t, reader, createNoteType, createNotes)
		testrig.Check(t, errors.Join(use()))
	}
}

func TestAnotherProgramsTableIsLeftAlone(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	db := open(t, location, nil)
	apply(t, db, createNoteType)
	session, keyspace := client(t, location)
	testrig.Check(t, session.Query(`CREATE TABLE `+keyspace+`.notes (id int PRIMARY KEY, cell blob)`).Exec())

	schema, err := db.Schema(ctx)
	testrig.Check(t, err)
	equal(t, len(schema.Tables), 0)
	lock, err := db.Lock(ctx)
	testrig.Check(t, err)
	err = lock.Apply(ctx, createNotes)
	wantError(t, err, "another table")
	if !errors.Is(err, store.ErrInvalid) {
		t.Errorf("%v is not ErrInvalid", err)
	}
}

func TestLeaseIsRenewedAndLapses(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	first, err := open(t, location, nil).Lock(ctx)
	testrig.Check(t, err)
	session, keyspace := client(t, location)
	lease := func() (ttl int, written int64) {
		testrig.Check(t, session.Query(`SELECT TTL(owner), WRITETIME(owner) FROM `+keyspace+`.lastgood_lease WHERE name = 'schema'`).Scan(&ttl, &written))
		return ttl, written
	}
	ttl, taken := lease()
	if ttl < 1 || ttl > 20 {
		t.Errorf("the lease has a TTL of %d s, want at most 20", ttl)
	}
	eventually(t, func() error {
		if _, written := lease(); written == taken {
			return errors.New("the lease was never renewed")
		}
		return nil
	})

	// The holder stalls, and its lease passes to a process that then dies.
	testrig.Check(t, session.Query(`UPDATE `+keyspace+`.lastgood_lease USING TTL 2 SET owner = 'dead' WHERE name = 'schema' IF EXISTS`).Exec())
	wantError(t, first.Apply(ctx, createNoteType), "no longer held")
	db := open(t, location, nil)
	schema, err := db.Schema(ctx)
	testrig.Check(t, err)
	equal(t, len(schema.Types), 0)
	apply(t, db, createNoteType)
}

func TestLockWaitsForTheLastHoldersChanges(t *testing.T) {
	location := teststore.Cassandra(t)
	db := open(t, location, nil)
	apply(t, db, createNoteType)
	session, keyspace := client(t, location)

	// To the next holder, this is a cluster that the new type has yet to reach.
	testrig.Check(t, session.Query(`DROP TYPE `+keyspace+`.note_t`).Exec())
	brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := db.Lock(brief); err == nil {
		t.Fatal("the lock was given on a schema that lacks the last holder's type")
	}
	testrig.Check(t, session.Query(db.Script(createNoteType)).Exec())
	apply(t, db, createNotes)
}

func TestLockIsNotPassedOnInTheMiddleOfAStep(t *testing.T) {
	db, ctx := open(t, teststore.Cassandra(t), nil), bounded(t)
	lock, err := db.Lock(ctx)
	testrig.Check(t, err)
	impatient, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(time.Millisecond, cancel).Stop()
	defer cancel()
	_ = lock.Apply(impatient, createNoteType) // gives up, most likely
	testrig.Check(t, lock.Unlock(ctx))

	atUnlock, err := db.Schema(ctx)
	testrig.Check(t, err)
	time.Sleep(time.Second)
	later, err := db.Schema(ctx)
	testrig.Check(t, err)
	equal(t, later, atUnlock)
}

func TestWrongDataCentreNamesTheRightOne(t *testing.T) {
	location := regexp.MustCompile(`dc=[^&]*&?`).ReplaceAllString(teststore.Cassandra(t), "")
	session, _ := client(t, location)
	var dc string
	testrig.Check(t, session.Query(`SELECT data_center FROM system.local WHERE key = 'local'`).Scan(&dc))

	_, err := open(t, location, &cassandra.Options{LocalDC: "atlantis"}).Schema(bounded(t))
	wantError(t, err, fmt.Sprintf(`data centre %q, not "atlantis"`, dc))
	_, err = open(t, location, &cassandra.Options{LocalDC: dc}).Schema(bounded(t))
	testrig.Check(t, err)
}
