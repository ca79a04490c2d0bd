package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/sqlite"
)

type (
	person  struct{ Name string }
	account struct {
		ID    int
		Owner person
	}
	personV2 struct {
		Email string `lastgood:",optional"`
		Name  string
	}
	accountV2 struct {
		Owner personV2
		ID    int
		Limit *struct{ Max int } `lastgood:",optional"`
	}
)

func method[T any](table string) codec.Method {
	return codec.Method{Table: table, Key: testrig.Must(codec.NewKey[string](nil)).Layout(), Value: testrig.Must(codec.New[T](nil)).Layout()}
}

var (
	v1 = []codec.Method{method[account]("account"), method[person]("person")}
	v2 = []codec.Method{method[accountV2]("account"), method[personV2]("person"), method[[]personV2]("people")}
)

type outcome struct {
	binding *codec.Binding
	err     error
}

// run also checks what holds for every run: a method is settled at most once,
// and only when its layout can be fetched.
func run(t *testing.T, s store.Store, methods []codec.Method, noDDL bool) ([]outcome, error) {
	t.Helper()
	out := make([]outcome, len(methods))
	err := migrate.Run(t.Context(), s, methods, noDDL, func(i int, b *codec.Binding, err error) {
		if out[i] != (outcome{}) || (b == nil) == (err == nil) {
			t.Errorf("%s is settled again, or with %v and %v", methods[i].Table, b, err)
		}
		if out[i] = (outcome{b, err}); b != nil {
			if _, err := migrate.Layout(t.Context(), s, methods[i].Table, b.Layout().ID()); err != nil {
				t.Error(err)
			}
		}
	})
	return out, err
}

func succeed(t *testing.T, s store.Store, methods []codec.Method, noDDL bool) []outcome {
	t.Helper()
	out, err := run(t, s, methods, noDDL)
	if err != nil {
		t.Error(err)
	}
	for i, o := range out {
		if o.binding == nil {
			t.Errorf("%s: %v", methods[i].Table, o.err)
		}
	}
	return out
}

// pass stores v as one release, and reads it as another.
func pass[R, W any](t *testing.T, s store.Store, table string, b *codec.Binding, v W) R {
	t.Helper()
	value := testrig.Must(b.Convert(nil, string(testrig.Must(testrig.Must(codec.New[W](nil)).Append(nil, v)))))
	key := store.Key{Partition: fmt.Appendf(nil, "%T", v)}
	put := store.Mutation{Op: store.Put, Table: table, Key: key, Stamp: 1, Cell: codec.Cell{Layout: b.Layout().ID(), Value: value}.Append(nil)}
	if errs := s.Write(t.Context(), []store.Mutation{put}); errs != nil {
		t.Fatal(errs)
	}
	cell := testrig.Must(codec.ParseCell(testrig.Must(s.Get(t.Context(), table, []store.Key{key}))[0].Cell))
	reader := testrig.Must(testrig.Must(codec.New[R](nil)).Reader(testrig.Must(migrate.Layout(t.Context(), s, table, cell.Layout))))
	return testrig.Must(reader.Decode(string(cell.Value)))
}

func TestReleasesRunSideBySideOnTheEmbeddedStore(t *testing.T) {
	s := testrig.Must(sqlite.Open(filepath.Join(t.TempDir(), "cache.db"), nil))
	t.Cleanup(func() { _ = s.Close() })
	before, after := succeed(t, s, v1, false), succeed(t, s, v2, false)
	if got := pass[accountV2](t, s, "account", before[0].binding, account{1, person{"a"}}); got != (accountV2{personV2{"", "a"}, 1, nil}) {
		t.Errorf("the new release read %+v", got)
	}
	if got := pass[account](t, s, "account", after[0].binding, accountV2{personV2{"e", "b"}, 2, nil}); got != (account{2, person{"b"}}) {
		t.Errorf("the old release read %+v", got)
	}
	if _, err := migrate.Layout(t.Context(), s, "account", 1); !errors.Is(err, migrate.ErrNoLayout) {
		t.Errorf("an unknown layout: %v", err)
	}
}

func TestARestartTakesNoLockAndWritesNothing(t *testing.T) {
	s := memstore.New()
	succeed(t, s, v1, false)
	succeed(t, s, v2, false)
	s.Fail(errors.New("not allowed"), memstore.Lock, memstore.Apply, memstore.Write)
	succeed(t, s, v1, false)
	succeed(t, s, v2[1:], false)
	succeed(t, s, nil, false)
}

func TestMethodsThatNeedNoStepDoNotWaitForTheLock(t *testing.T) {
	s := memstore.New()
	succeed(t, s, v1, false)
	s.Fail(errors.New("busy"), memstore.Lock)
	out, err := run(t, s, []codec.Method{method[int]("new"), v1[0], method[string]("person")}, false)
	if _, changed := errors.AsType[*codec.ChangeError](out[2].err); err == nil || out[0] != (outcome{}) || out[1].binding == nil || !changed {
		t.Errorf("got %v, %v", out, err)
	}
}

// dying fails every change after the first few, as if the process had ended.
type dying struct {
	store.Store
	left int
}

var errDead = errors.New("dead")

func (d *dying) Write(ctx context.Context, m []store.Mutation) []error {
	if d.left--; d.left < 0 {
		return []error{errDead}
	}
	return d.Store.Write(ctx, m)
}

func (d *dying) Lock(ctx context.Context) (store.Lock, error) {
	lock, err := d.Store.Lock(ctx)
	return dyingLock{lock, d}, err
}

type dyingLock struct {
	store.Lock
	d *dying
}

func (l dyingLock) Apply(ctx context.Context, step codec.Step) error {
	if l.d.left--; l.d.left < 0 {
		return errDead
	}
	return l.Lock.Apply(ctx, step)
}

func TestACrashBetweenAnyTwoStepsLeadsToTheSameSchema(t *testing.T) {
	whole := memstore.New()
	succeed(t, whole, v1, false)
	succeed(t, whole, v2, false)
	for left, finished := 0, false; !finished; left++ {
		s := memstore.New()
		d := &dying{s, left}
		for _, methods := range [][]codec.Method{v1, v2} {
			_, err := run(t, d, methods, false)
			if finished = err == nil; !finished && !errors.Is(err, errDead) {
				t.Fatal(err)
			}
			succeed(t, s, methods, false)
		}
		if diff := cmp.Diff(testrig.Must(whole.Schema(t.Context())), testrig.Must(s.Schema(t.Context()))); diff != "" {
			t.Errorf("after a crash at change %d:\n%s", left, diff)
		}
	}
}

func TestEachMethodStartsAsSoonAsItsStepsAreDone(t *testing.T) {
	s := memstore.New()
	var tables []int
	err := migrate.Run(t.Context(), s, v2, false, func(int, *codec.Binding, error) {
		tables = append(tables, len(testrig.Must(s.Schema(t.Context())).Tables))
	})
	if diff := cmp.Diff([]int{2, 3, 4}, tables); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestInstancesOfTwoReleasesStartTogether(t *testing.T) {
	s := memstore.New()
	outs := make([][]outcome, 12)
	var wg sync.WaitGroup
	for i := range outs {
		wg.Go(func() { outs[i] = succeed(t, s, [][]codec.Method{v1, v2}[i%2], false) })
	}
	wg.Wait()
	for i := 2; i < len(outs); i++ {
		if a, b := outs[i][0].binding.Layout(), outs[i%2][0].binding.Layout(); a.ID() != b.ID() {
			t.Errorf("instances of one release disagree:\n%v\n%v", a, b)
		}
	}
	if got := pass[account](t, s, "account", outs[1][0].binding, accountV2{personV2{"e", "b"}, 2, nil}); got != (account{2, person{"b"}}) {
		t.Errorf("the old release read %+v", got)
	}
}

func TestNoDDLRefusesUntilThePrintedPlanHasBeenRun(t *testing.T) {
	s := memstore.New()
	for _, methods := range [][]codec.Method{v1, v2} {
		plan := testrig.Must(migrate.Plan(t.Context(), s, methods))
		locks := s.Calls(memstore.Lock)
		out, _ := run(t, s, methods, true)
		for i, o := range out {
			if !errors.Is(o.err, migrate.ErrNeedsDDL) {
				t.Fatalf("%s: %v", methods[i].Table, o.err)
			}
			for _, n := range plan.Methods[i].Needs {
				if cql := store.Script(s, plan.Steps[n]) + ";"; !strings.Contains(o.err.Error(), cql) || !strings.Contains(plan.String(), cql) {
					t.Errorf("%q is not in both the plan and %q", cql, o.err)
				}
			}
		}
		lock := testrig.Must(s.Lock(t.Context()))
		for _, step := range plan.Steps {
			if err := lock.Apply(t.Context(), step); err != nil {
				t.Fatal(err)
			}
		}
		if err := lock.Unlock(t.Context()); err != nil {
			t.Fatal(err)
		}
		if succeed(t, s, methods, true); s.Calls(memstore.Lock) != locks+1 {
			t.Error("the lock was taken with DDL off")
		}
	}
}

func TestPlanWarnsAndChangesNothing(t *testing.T) {
	s := memstore.New()
	succeed(t, s, v1, false)
	s.Fail(errors.New("not allowed"), memstore.Lock, memstore.Write)
	got := testrig.Must(migrate.Plan(t.Context(), s, []codec.Method{method[int]("account"), method[struct{ Name, City string }]("person")})).String()
	for _, want := range []string{"-- refused: account: field value", "-- warning: person: would stop serving stored answers: value.city is new", `ADD "city" text;`} {
		if !strings.Contains(got, want) {
			t.Errorf("the plan lacks %q:\n%s", want, got)
		}
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := memstore.New()
	if err := migrate.Check(t.Context(), s); err != nil {
		t.Errorf("an empty store: %v", err)
	}
	succeed(t, s, nil, false)
	partition := []byte("schema/format")
	if got := testrig.Must(s.Get(t.Context(), store.Catalog, []store.Key{{Partition: partition, Row: []byte{0, 0, 0, 1}}})); string(got[0].Cell) != "1" {
		t.Errorf("the format is %q", got[0].Cell)
	}
	s.Write(t.Context(), []store.Mutation{{Op: store.Put, Table: store.Catalog, Key: store.Key{Partition: partition, Row: []byte{0, 0, 0, 2}}, Stamp: 1, Cell: []byte("2")}})
	_, runErr := run(t, s, v1, false)
	_, planErr := migrate.Plan(t.Context(), s, v1)
	for _, err := range []error{runErr, planErr, migrate.Check(t.Context(), s)} {
		if !errors.Is(err, migrate.ErrNewerFormat) {
			t.Errorf("got %v", err)
		}
	}
}

func TestStoreCallsGrowLinearlyWithMethods(t *testing.T) {
	calls := func(n int) (total int) {
		s := memstore.New()
		var methods []codec.Method
		for i := range n {
			methods = append(methods, method[account](fmt.Sprint("m", i)))
		}
		succeed(t, s, methods, false)
		for _, op := range []memstore.Op{memstore.Write, memstore.Get, memstore.Scan, memstore.Schema, memstore.Lock, memstore.Apply} {
			total += s.Calls(op)
		}
		return total
	}
	if few, many := calls(10), calls(100); many > 10*few {
		t.Errorf("%d calls for 10 methods, and %d for 100", few, many)
	}
}
