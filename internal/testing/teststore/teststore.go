// Package teststore gives tests real, empty stores of each kind.
//
// Cassandra is the cluster that LASTGOOD_CASSANDRA names, or else a node that is
// started once for a whole `go test` run and stopped after it; no TestMain is
// needed. Its tests are skipped with -short, and where there is no Java 17 or
// Maven, unless CI is true. LASTGOOD_CASSANDRA_VERSION picks another release.
//
// PostgreSQL is the database that LASTGOOD_POSTGRES names, or else a server that is
// started once for each test process. Its tests are skipped where it is not
// installed, unless CI is true, and [Each] leaves it out with -short.
package teststore

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/internal/testing/localnode"
	"github.com/lastgood/lastgood/store"
)

// Each runs test as a subtest for each kind of store, with an empty location
// that can be opened any number of times, also by a child process.
func Each(t *testing.T, test func(t *testing.T, location string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
	t.Run("postgres", func(t *testing.T) {
		SkipIfShort(t)
		test(t, Postgres(t))
	})
	t.Run("cassandra", func(t *testing.T) { test(t, Cassandra(t)) })
}

// Open opens a location. The store is closed when the test ends, if not before.
func Open(t testing.TB, location string) store.Store {
	t.Helper()
	db, err := storeurl.Open(location, true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// SQLite returns the path of a file that does not exist yet.
func SQLite(t testing.TB) string {
	return filepath.Join(t.TempDir(), "lastgood.db")
}

// Cassandra returns the URL of a keyspace that does not exist yet, which the
// store may create. It is dropped when the test ends.
func Cassandra(t testing.TB) string {
	t.Helper()
	SkipIfShort(t)
	base := strings.TrimSpace(os.Getenv("LASTGOOD_CASSANDRA"))
	if base == "" {
		var err error
		base, err = sharedNode()
		Require(t, err)
	}
	location, keyspace := inNewKeyspace(base)
	t.Cleanup(func() {
		session, err := localnode.Session(location)
		if err == nil {
			defer session.Close()
			err = session.Query(`DROP KEYSPACE IF EXISTS "` + keyspace + `"`).Exec()
		}
		if err != nil {
			t.Logf("keyspace %s is left behind: %v", keyspace, err)
		}
	})
	return location
}

// inNewKeyspace replaces the URL's keyspace, which tests never touch.
func inNewKeyspace(base string) (location, keyspace string) {
	keyspace = "lastgood_test_" + strings.ToLower(rand.Text()[:12])
	rest, query, _ := strings.Cut(base, "?")
	scheme, rest, _ := strings.Cut(rest, "://")
	hosts, _, _ := strings.Cut(rest, "/")
	if !strings.Contains(query, "replication=") {
		query = strings.TrimPrefix(query+"&replication=1", "&")
	}
	return scheme + "://" + hosts + "/" + keyspace + "?" + query, keyspace
}

// Version returns the release of Cassandra that tests start, or "" for the default.
func Version() string { return os.Getenv("LASTGOOD_CASSANDRA_VERSION") }

// Flag reports whether an environment variable such as CI is set to true or 1.
func Flag(name string) bool {
	on, _ := strconv.ParseBool(os.Getenv(name))
	return on
}

// SkipIfShort skips a test that needs a server.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out servers")
	}
}

// Require ends the test if a node failed to start: with a skip if the machine
// lacks the tools and is not CI.
func Require(t testing.TB, startErr error) {
	t.Helper()
	switch {
	case errors.Is(startErr, localnode.ErrTools) && !Flag("CI"):
		t.Skipf("%v; or set LASTGOOD_CASSANDRA=cassandra://host:9042", startErr)
	case startErr != nil:
		t.Fatal(startErr)
	}
}
