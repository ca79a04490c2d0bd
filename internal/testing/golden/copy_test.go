package golden

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

func goldenSQLite(t *testing.T) string {
	path := teststore.SQLite(t)
	copyFile(t, path, sqliteFile)
	return path
}

// inBubbles returns a way to open a location under fake time. A file is opened
// there, since it expires its cells by the process's clock.
func inBubbles(t *testing.T, location string) func(*testing.T) store.Store {
	if !strings.Contains(location, "://") {
		return func(t *testing.T) store.Store { return teststore.Open(t, location) }
	}
	db := teststore.ForBubbles(t, location)
	return func(*testing.T) store.Store { return db }
}

// Each kind is copied to another, and each is a destination once.
func TestACopyOfEachGoldenStoreOpensWhole(t *testing.T) {
	for name, locations := range map[string]func(*testing.T) (from, to string){
		"sqlite to cassandra": func(t *testing.T) (string, string) { return goldenSQLite(t), teststore.Cassandra(t) },
		"postgres to sqlite":  func(t *testing.T) (string, string) { return goldenPostgres(t), teststore.SQLite(t) },
		"cassandra to postgres": func(t *testing.T) (string, string) {
			from := teststore.Cassandra(t)
			load(t, from)
			return from, teststore.Postgres(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			fromLocation, toLocation := locations(t)
			from, to := inBubbles(t, fromLocation), inBubbles(t, toLocation)
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Minute)
				testrig.Must(middleware.Copy(t.Context(), from(t), to(t), nil))
			})
			synctest.Test(t, func(t *testing.T) { readFormat1(t, func() store.Store { return to(t) }) })
		})
	}
}

func TestAUserOfTheGoldenStoreIsShown(t *testing.T) {
	path := goldenSQLite(t)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Hour)
		cache, _ := testrig.NewCache(t, teststore.Open(t, path), middleware.Options{
			OldSecrets: [][]byte{secret}, EncryptionKeys: [][]byte{[]byte(strings.Repeat("\a", 32))},
		})
		var items []string
		for _, p := range payments {
			items = append(items, fmt.Sprintf(`{"at":%q,"cents":%d}`, p.At.Format(time.RFC3339), p.Cents))
		}
		const history = `[{"from":"1999-01-01T00:00:00Z","to":"2000-01-01T00:00:00Z",` +
			`"answered_at":"2000-01-01T00:00:20Z","items":[%s]}]`
		want, got := map[string]bool{}, map[string]bool{}
		for _, prefix := range []string{"plain_", "sealed_"} {
			want[prefix+"balances 1200"] = true
			want[prefix+"payments "+fmt.Sprintf(history, "")] = true
			want[prefix+"payments "+fmt.Sprintf(history, strings.Join(items, ","))] = true
		}
		for _, a := range testrig.Must(cache.ShowUser(t.Context(), "ann")) {
			got[a.Method+" "+string(a.Value)] = true
			if !a.AnsweredAt.Equal(answeredAt) || a.Age != time.Since(answeredAt) || a.Withdrawn+a.Unreadable != "" {
				t.Errorf("got %.200s", testrig.Must(json.Marshal(a)))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		if answers := testrig.Must(cache.ShowUser(t.Context(), "erased")); len(answers) > 0 {
			t.Errorf("an erased user has %+v", answers)
		}
	})
}
