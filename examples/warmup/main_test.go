package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/teststore"
)

func wantRun(t *testing.T, location, counts string) {
	t.Helper()
	var out, progress strings.Builder
	if err := run(t.Context(), &out, &progress, location, 5000); err != nil {
		t.Fatal(err)
	}
	want := regexp.MustCompile(`^` + counts + `, failed 4.
  4 gone, such as: the account is closed
The ledger goes down.*
  customer-7    12.59 EUR, from the fallback, \S+ old
  customer-999  379.63 EUR, from the fallback, \S+ old
  customer-250  error: the ledger is down
$`)
	if !want.MatchString(out.String()) || !strings.Contains(progress.String(), "1000/1000") {
		t.Errorf("got\n%s\n%s\nwant\n%s", &progress, &out, want)
	}
}

func TestAnOutageIsServedFromACacheThatNoUserFilled(t *testing.T) {
	wantRun(t, "", "Saved 996, already fresh 0")
}

func TestASecondRunSkipsWhatIsFresh(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		wantRun(t, location, "Saved 996, already fresh 0")
		wantRun(t, location, "Saved 0, already fresh 996")
	})
}
