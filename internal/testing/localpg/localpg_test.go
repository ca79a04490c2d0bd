package localpg

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestAServerKeepsItsDataAcrossStopAndKill(t *testing.T) {
	s := ForTest(t)
	psql := func(url, sql string) (string, error) {
		out, err := exec.CommandContext(t.Context(), s.Program("psql"), "-XAtqc", sql, url).CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	want := func(url, sql, want string) {
		t.Helper()
		if got, err := psql(url, sql); got != want || err != nil {
			t.Fatalf("%s: got %q, %v, want %q", sql, got, err, want)
		}
	}
	want(s.URL(), "CREATE TABLE kept AS SELECT 7", "")
	for _, end := range []func(){s.Stop, s.Kill} {
		end()
		if _, err := psql(s.URL(), "SELECT"); err == nil {
			t.Fatal("the server still answers")
		}
		Require(t, s.Start(t.Context()))
		want(s.URL(), "TABLE kept", "7")
	}
	if recoveries := strings.Count(s.Log(), "automatic recovery"); recoveries != 1 {
		t.Errorf("%d recoveries, want one, after Kill:\n%s", recoveries, s.Log())
	}

	pooled, err := s.PgBouncer(t.Context())
	Require(t, err)
	want(pooled, "TABLE kept", "7")

	s.Close()
	if _, err := os.Stat(s.folder.path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}
