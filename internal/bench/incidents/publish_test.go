package incidents

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

var publish = flag.String("publish", "", "rewrite the scoreboard and its plot in this docs directory")

// The table stands between these lines of comparison.md.
const tableBegin, tableEnd = "<!-- scoreboard -->\n", "<!-- end of scoreboard -->\n"

func TestPublish(t *testing.T) {
	if *publish == "" {
		t.Skip("it needs -publish")
	}
	table := "| # | The backend | Figure | Plain client | failsafe-go | lastgood |\n|--:|---|---|--:|--:|--:|\n"
	for _, row := range rows {
		var names string
		var cells []string
		var runs []calls
		for _, st := range []stack{plainStack, failsafeStack, httpStack} {
			sc := row.build(standard)
			cs := simulate(t, sc, st)
			judge(t, sc, st, cs)
			var cell string
			names, cell = describe(sc.figures(cs))
			cells, runs = append(cells, cell), append(runs, cs)
		}
		id := strings.TrimPrefix(row.id, "0")
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", id, row.text, names, strings.Join(cells, " | "))
		if row.name == "overload" {
			testrig.Check(t, os.WriteFile(filepath.Join(*publish, "overload.svg"), plot(runs), 0o644))
		}
	}

	path := filepath.Join(*publish, "comparison.md")
	page, err := os.ReadFile(path)
	testrig.Check(t, err)
	before, rest, _ := strings.Cut(string(page), tableBegin)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		t.Fatalf("%s lacks the lines %q and %q", path, tableBegin, tableEnd)
	}
	testrig.Check(t, os.WriteFile(path, []byte(before+tableBegin+"\n"+table+"\n"+tableEnd+after), 0o644))
}

// describe returns the names and the values of the listed figures, each as one cell.
func describe(figures []figure) (names, values string) {
	var n, v []string
	for _, f := range slices.DeleteFunc(figures, func(f figure) bool { return f.unlisted }) {
		n, v = append(n, f.name), append(v, f.format(f.value))
	}
	return strings.Join(n, "; "), strings.Join(v, "; ")
}
