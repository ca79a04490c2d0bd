package cassandra_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

func TestAnOrdinaryClientReadsAnswersAsUDTs(t *testing.T) {
	type Statement struct {
		Holder  string
		Open    bool
		Rate    float64
		Lines   []Price
		Limits  map[string]int32
		Closing *Price
	}
	const retention = 500 * 24 * time.Hour
	location, ctx := teststore.Cassandra(t), bounded(t)
	cache := newCache(t, open(t, location, nil))
	method, err := middleware.NewMethod[int, Statement](cache, "statement", middleware.Shared(), &middleware.MethodOptions{Retention: retention})
	testrig.Check(t, err)
	before := time.Now()
	var during time.Time
	_, _, err = method.Do(ctx, 1, func(context.Context, int) (Statement, error) {
		time.Sleep(50 * time.Millisecond)
		during = time.Now()
		time.Sleep(50 * time.Millisecond)
		return Statement{"Zoë", true, 0.5, []Price{{1}, {-2}}, map[string]int32{"day": 3}, nil}, nil
	})
	testrig.Check(t, errors.Join(err, cache.Flush(ctx)))

	type price struct {
		Cents int64 `cql:"cents"`
	}
	type statement struct {
		Holder  string           `cql:"holder"`
		Open    bool             `cql:"open"`
		Rate    float64          `cql:"rate"`
		Lines   []price          `cql:"lines"`
		Limits  map[string]int32 `cql:"limits"`
		Closing *price           `cql:"closing"`
	}
	var cell struct {
		Value statement `cql:"value"`
	}
	var ttl, stamp int64
	session, keyspace := client(t, location)
	testrig.Check(t, session.Query(`SELECT cell, TTL(cell), WRITETIME(cell) FROM `+keyspace+`.statement`).Scan(&cell, &ttl, &stamp))
	equal(t, cell.Value, statement{"Zoë", true, 0.5, []price{{1}, {-2}}, map[string]int32{"day": 3}, nil})
	if left := time.Duration(ttl) * time.Second; left > retention || left < retention-patience {
		t.Errorf("the TTL is %v, want %v", left, retention)
	}
	if at := time.UnixMicro(stamp); at.Before(before.Add(-20*time.Millisecond)) || at.After(during) {
		t.Errorf("the write's timestamp is %v, want the start of the call, after %v", at, before)
	}
}

// statements records what a store sends, with no repeats.
type statements struct{ sync.Map }

func (s *statements) ObserveQuery(_ context.Context, q gocql.ObservedQuery) {
	s.Store(q.Statement, true)
}

func (s *statements) ObserveBatch(_ context.Context, b gocql.ObservedBatch) {
	for _, statement := range b.Statements {
		s.Store(statement, true)
	}
}

func (s *statements) options() *cassandra.Options {
	return &cassandra.Options{Configure: func(config *gocql.ClusterConfig) { config.QueryObserver, config.BatchObserver = s, s }}
}

func (s *statements) with(words ...string) (found []string) {
next:
	for key := range s.Range {
		for _, word := range words {
			if !strings.Contains(key.(string), word) {
				continue next
			}
		}
		found = append(found, key.(string))
	}
	return found
}

func TestOldAndNewReleasesRunAtOnce(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	var oldSent, newSent statements
	old := newService(t, newCache(t, open(t, location, oldSent.options())), "offer", offer)
	testrig.Check(t, old.save(ctx, 0, 20))
	testrig.Check(t, old.serves(ctx, 0, 20))
	stale := oldSent.with("UPDATE", `."offer"`)

	// The old release keeps writing and reading while the new one migrates.
	migrated, oldTraffic := make(chan struct{}), make(chan error, 1)
	go func() {
		for id := 1000; ; id++ {
			err := errors.Join(old.save(ctx, id, id+1), old.serves(ctx, id, id+1))
			select {
			case <-migrated:
			default:
				if err == nil {
					continue
				}
			}
			oldTraffic <- err
			return
		}
	}()
	next := newService(t, newCache(t, open(t, location, newSent.options())), "offer", offerA)
	err := next.save(ctx, 20, 40)
	close(migrated)
	testrig.Check(t, errors.Join(err, <-oldTraffic))

	testrig.Check(t, next.serves(ctx, 20, 40))
	testrig.Check(t, old.save(ctx, 40, 60))
	testrig.Check(t, old.serves(ctx, 0, 60))
	if next.serves(ctx, 40, 41) == nil {
		t.Error("the new release served an answer whose writer did not know all its fields")
	}

	fresh := newSent.with("UPDATE", `."offer"`)
	if len(stale) != 1 || len(fresh) == 0 || fresh[0] == stale[0] {
		t.Errorf("the statement must change with the type: before %q, after %q", stale, fresh)
	}
	equal(t, len(newSent.with(`"part" `, "?", "/* lastgood ")), len(newSent.with(`"part" `, "?")))
}

func TestStartWithNothingToChangeTakesNoLease(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	var first, second statements
	testrig.Check(t, newService(t, newCache(t, open(t, location, first.options())), "offer", offer).Init(ctx))
	testrig.Check(t, newService(t, newCache(t, open(t, location, second.options())), "offer", offer).save(ctx, 0, 1))
	for _, word := range []string{"lastgood_lease", "CREATE"} {
		if len(first.with(word)) == 0 || len(second.with(word)) > 0 {
			t.Errorf("%s: the first start sent %q, and the second %q", word, first.with(word), second.with(word))
		}
	}
}

func TestOversizedAnswerIsRefusedAlone(t *testing.T) {
	ctx := bounded(t)
	var log testrig.Log
	cache, err := middleware.New(open(t, teststore.Cassandra(t), nil), &middleware.Options{Logger: loggerTo(&log), ReadTimeout: time.Minute})
	testrig.Check(t, err)
	defer cache.Close() //nolint:errcheck // all is flushed
	s := newService(t, cache, "report", func(id int) string {
		if id == 0 {
			return strings.Repeat("x", store.MaxCellBytes+1)
		}
		return fmt.Sprint(id)
	})
	testrig.Check(t, s.call(ctx, 0, 1))
	_ = s.Flush(ctx) // may report the loss
	testrig.Check(t, errors.Join(s.save(ctx, 1, 5), s.serves(ctx, 1, 5)))
	equal(t, len(s.Stats().Methods["report"].Skipped), 1)
	eventually(t, func() error {
		if text := log.String(); !strings.Contains(text, "large") || !strings.Contains(text, "report") {
			return fmt.Errorf("the log does not say which answer was too large: %s", text)
		}
		return nil
	})
}

func TestExistingSessionIsUsedAndLeftOpen(t *testing.T) {
	location, ctx := teststore.Cassandra(t), bounded(t)
	apply(t, open(t, location, nil)) // makes the keyspace
	session, keyspace := client(t, location)

	_, err := cassandra.FromSession(session, keyspace, &cassandra.Options{LocalDC: "east"})
	wantError(t, err, "cannot change an existing session")
	_, err = cassandra.FromSession(nil, keyspace, nil)
	wantError(t, err, "nil or closed")

	db, err := cassandra.FromSession(session, keyspace, nil)
	testrig.Check(t, err)
	s := newService(t, newCache(t, db), "offer", offer)
	testrig.Check(t, errors.Join(s.save(ctx, 0, 50), s.serves(ctx, 0, 50), s.Close()))
	var count int
	testrig.Check(t, session.Query(`SELECT count(*) FROM `+keyspace+`.offer`).Scan(&count))
	equal(t, count, 50)
}
