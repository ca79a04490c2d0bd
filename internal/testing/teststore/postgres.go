package teststore

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastgood/lastgood/internal/testing/localpg"
)

// sharedPostgres lasts as long as the process. Tests that kill a server start their own.
var sharedPostgres = sync.OnceValues(func() (*localpg.Server, error) {
	return localpg.New(context.Background(), "fsync=off", "max_connections=300")
})

// Postgres returns the URL of a schema that does not exist yet, with the schema
// as its last parameter. It is dropped when the test ends.
func Postgres(t testing.TB) string {
	t.Helper()
	base := strings.TrimSpace(os.Getenv("LASTGOOD_POSTGRES"))
	if base == "" {
		server, err := sharedPostgres()
		localpg.Require(t, err)
		base = server.URL()
	}
	schema := "lastgood_test_" + strings.ToLower(rand.Text()[:12])
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		conn, err := pgx.Connect(ctx, base)
		if err == nil {
			defer conn.Close(ctx) //nolint:errcheck // the work is done
			_, err = conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+schema+" CASCADE")
		}
		if err != nil {
			t.Logf("schema %s is left behind: %v", schema, err)
		}
	})
	if strings.Contains(base, "?") {
		return base + "&schema=" + schema
	}
	return base + "?schema=" + schema
}

// SplitPostgres takes a URL from [Postgres] apart, for a plain client.
func SplitPostgres(location string) (url, schema string) {
	at := strings.LastIndex(location, "schema=")
	return location[:at-1], location[at+len("schema="):]
}
