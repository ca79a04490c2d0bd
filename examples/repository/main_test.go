//go:build unix

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/localpg"
)

func TestAnswersSurviveAStoppedDatabase(t *testing.T) {
	var out strings.Builder
	localpg.Require(t, run(t.Context(), &out, ""))
	want := regexp.MustCompile(`^PostgreSQL is up.
  saver    Easy Saver at 310 bp, from the database
  bond     Two-Year Bond at 425 bp, from the database
The bond is withdrawn.*
  bond     error: sql: no rows in result set
PostgreSQL is stopped.
  saver    Easy Saver at 310 bp, from the fallback, \S+ old
  bond     error: sql: no rows in result set
  isa      error: .*connection refused
PostgreSQL is back.*
  saver    Easy Saver at 295 bp, from the database
$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}
