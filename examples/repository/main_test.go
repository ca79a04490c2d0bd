//go:build unix

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestAnswersSurviveAStoppedDatabase(t *testing.T) {
	if _, err := findPostgres(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	var out strings.Builder
	if err := run(t.Context(), &out, ""); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`^PostgreSQL is up.
  saver    Easy Saver at 310 bp, from the database
  bond     Two-Year Bond at 425 bp, from the database
The bond is withdrawn.*
  bond     error: sql: no rows in result set
PostgreSQL is stopped.
  saver    Easy Saver at 310 bp, from the fallback, \S+ old
  bond     error: .*connection refused
PostgreSQL is back.*
  saver    Easy Saver at 295 bp, from the database
$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
