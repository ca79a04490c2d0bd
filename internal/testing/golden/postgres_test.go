package golden

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lastgood/lastgood/internal/testing/localpg"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

// The file is pg_dump's, so it also has the tables and the function as they were.
const postgresFile = "testdata/format1/postgres.sql"

func TestThePostgresStoreOfFormat1OpensWhole(t *testing.T) {
	inBubble := func(location string, use func(*testing.T, func() store.Store)) {
		db := teststore.ForBubbles(t, location)
		synctest.Test(t, func(t *testing.T) { use(t, func() store.Store { return db }) })
	}
	if wanted(t, postgresFile) {
		server := localpg.ForTest(t)
		inBubble(server.URL()+"&schema="+placeholder, writeFormat1)
		dumpPostgres(t, server)
	}
	inBubble(goldenPostgres(t), readFormat1)
}

// goldenPostgres loads the dump into a new schema, and returns its location.
func goldenPostgres(t *testing.T) string {
	location := teststore.Postgres(t)
	url, schema := teststore.SplitPostgres(location)
	conn := testrig.Must(pgx.Connect(t.Context(), url))
	defer conn.Close(context.Background()) //nolint:errcheck // the work is done
	script := regexp.MustCompile(`\b`+placeholder+`\b`).ReplaceAllString(string(testrig.Must(os.ReadFile(postgresFile))), schema)
	testrig.Check(t, conn.PgConn().Exec(t.Context(), script).Close())
	return location
}

// dumpPostgres ends the dump with statements that give each row the time that it
// had left, since expiry goes by the server's clock.
func dumpPostgres(t *testing.T, server *localpg.Server) {
	dump := testrig.Must(exec.CommandContext(t.Context(), server.Program("pg_dump"),
		"--inserts", "--no-owner", "--schema="+placeholder, server.URL()).Output())
	var script strings.Builder
	for line := range strings.Lines(string(dump)) {
		// Comments, blank lines and psql's own commands.
		if !strings.HasPrefix(line, "--") && !strings.HasPrefix(line, `\`) && line != "\n" {
			script.WriteString(line)
		}
	}
	for _, table := range []string{"cells", "erased"} {
		fmt.Fprintf(&script, "UPDATE %s.%s SET due = due + (now() - '%s');\n", placeholder, table, time.Now().UTC().Format(time.RFC3339))
	}
	testrig.Check(t, os.WriteFile(postgresFile, []byte(script.String()), 0o644))
}
