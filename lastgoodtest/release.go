package lastgoodtest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/backdoor"
	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/middleware"
)

// The variable that lets CheckRelease write its file, and its values.
const (
	updateVariable = "LASTGOOD_UPDATE"
	updateSafe     = "1"
	updateLossy    = "accept-loss"
)

// CheckRelease compares the cache's methods with the committed file at path,
// which records what earlier releases stored. Make every method first, with the
// code that production uses. The cache's store is not touched.
//
// It fails on a change that cannot migrate, and on one that would stop serving
// stored answers: a new field that is not optional, or a changed key, scope or
// table. A removed method passes. A safe change fails only until it is recorded,
// since the next change must be judged against it.
//
// With LASTGOOD_UPDATE=1 in the environment it writes the file, if the change is
// safe. LASTGOOD_UPDATE=accept-loss also records a change that loses answers.
func CheckRelease(t testing.TB, cache *middleware.Cache, path string) {
	t.Helper()
	update := strings.TrimSpace(os.Getenv(updateVariable))
	if !slices.Contains([]string{"", "0", updateSafe, updateLossy}, update) {
		t.Fatalf("lastgoodtest: %s is %q; set it to %s or %s", updateVariable, update, updateSafe, updateLossy)
	}
	tables := backdoor.Storage(cache).Tables()
	if len(tables) == 0 {
		t.Fatal("lastgoodtest: the cache has no methods; make them before the check, as production does")
	}
	committed, err := readHistory(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		t.Fatalf("lastgoodtest: cannot read %s: %v\nRestore it from version control. After a merge conflict take the released side, and record your change again.", path, err)
	}
	rerun := func(value string) string {
		test, _, _ := strings.Cut(t.Name(), "/")
		return fmt.Sprintf("run this in the test's folder, and commit %s:\n\t%s=%s go test -run '^%s$'", path, updateVariable, value, test)
	}

	r := committed.review(tables)
	for _, note := range r.notes {
		t.Log("lastgoodtest:", note)
	}
	switch {
	case r.refusal != nil:
		t.Errorf("lastgoodtest: this release cannot migrate the schema in %s:\n%v", path, r.refusal)
	case len(r.losses) > 0 && update != updateLossy:
		t.Errorf("lastgoodtest: this release would stop serving stored answers:\n\t%s\nIf you accept that, %s", strings.Join(r.losses, "\n\t"), rerun(updateLossy))
	case len(r.changed) == 0:
	case update == updateSafe || update == updateLossy:
		if err := r.next.write(path); err != nil {
			t.Fatalf("lastgoodtest: %v", err)
		}
		t.Logf("lastgoodtest: wrote %s; commit it", path)
	case missing:
		t.Errorf("lastgoodtest: %s does not exist. To create it, %s", path, rerun(updateSafe))
	default:
		t.Errorf("lastgoodtest: the change to %s is safe, but not yet recorded. To record it, %s", strings.Join(r.changed, ", "), rerun(updateSafe))
	}
}

// A review is what a release would do to a history.
type review struct {
	refusal error
	losses  []string
	notes   []string
	changed []string // the methods that the history does not have as they are now
	next    history
}

func (h history) review(tables []*storage.Table) review {
	methods := make([]codec.Method, len(tables))
	for i, table := range tables {
		methods[i] = table.Schema
	}
	plan := h.plan(methods)
	r := review{refusal: plan.Err(), next: history{Methods: map[string]use{}, Catalog: plan.Catalog}}
	maps.Copy(r.next.Methods, h.Methods)

	for i, table := range tables {
		name, now := table.Name, use{Table: table.Schema.Table, PerUser: table.PerUser}
		lose := func(format string, args ...any) { r.losses = append(r.losses, name+": "+fmt.Sprintf(format, args...)) }
		before, known := h.Methods[name]
		if known && before.Table != now.Table {
			lose("its table was %s and is now %s; to keep its answers, set MethodOptions.Table to %q", before.Table, now.Table, before.Table)
		}
		// The table's last user may have had another name.
		for other, last := range h.Methods {
			if last.Table != now.Table {
				continue
			}
			if last.PerUser != now.PerUser {
				lose("its scope has changed, and the scope is part of every key")
			}
			if other != name && r.next.Methods[other] == last {
				delete(r.next.Methods, other)
			}
		}
		for _, loss := range plan.Methods[i].Losses {
			lose("%s", loss)
		}
		for _, note := range plan.Methods[i].Notes {
			r.notes = append(r.notes, name+": "+note)
		}
		if before != now || !plan.Methods[i].Recorded {
			r.changed = append(r.changed, name)
		}
		r.next.Methods[name] = now
	}

	// A removed method stays on record, since its table stays in the store.
	for _, name := range slices.Sorted(maps.Keys(r.next.Methods)) {
		if len(r.changed) > 0 && !slices.ContainsFunc(tables, func(t *storage.Table) bool { return t.Name == name }) {
			r.notes = append(r.notes, fmt.Sprintf("%s is gone; if it was renamed, set MethodOptions.Table to %q to keep its answers", name, r.next.Methods[name].Table))
		}
	}
	return r
}

// plan judges a return to an earlier release as a change from the latest, which
// the planner, finding it on record, would let pass.
func (h history) plan(methods []codec.Method) *codec.Plan {
	catalog := codec.Catalog{Schema: h.Catalog.Schema, Releases: maps.Clone(h.Catalog.Releases)}
	for i, m := range codec.NewPlan(h.Catalog, methods).Methods {
		if !m.Recorded {
			continue
		}
		releases := catalog.Releases[m.Table]
		at := slices.IndexFunc(releases, func(r codec.Release) bool {
			return r.Key.ID() == methods[i].Key.ID() && r.Value.ID() == m.Binding.Layout().ID()
		})
		if at < len(releases)-1 {
			catalog.Releases[m.Table] = slices.Concat(releases[:at], releases[at+1:])
		}
	}
	return codec.NewPlan(catalog, methods)
}
