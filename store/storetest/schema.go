package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
)

var schemaRules = []rule{
	{"SchemaReadsBack", "every handle sees each step as it was spelled, sorted by name, and a repeated step succeeds", schemaReadsBack},
	{"GrowingType", "after another handle adds a field, longer cells and shorter ones both come back as written", growingType},
	{"ClashingSteps", "a step that clashes with the schema is ErrInvalid and changes nothing", clashingSteps},
	{"Scripts", "a Scripter spells each step, and refuses one that is not sound, as storeutil.Apply does", scripts},
	{"LockExcludes", "the lock has one holder at a time, a waiter heeds its context, and Apply needs the lock", lockExcludes},
}

func udt(name string, namesAndTypes ...string) codec.UDT {
	t := codec.UDT{Name: name}
	for pair := range slices.Chunk(namesAndTypes, 2) {
		t.Fields = append(t.Fields, codec.Field{Name: pair[0], Type: pair[1]})
	}
	return t
}

func createType(name string, namesAndTypes ...string) codec.Step {
	return codec.Step{Kind: codec.CreateType, Type: udt(name, namesAndTypes...)}
}

func addField(name, field, fieldType string) codec.Step {
	return codec.Step{Kind: codec.AddField, Type: udt(name, field, fieldType)}
}

func createTable(name, cell string) codec.Step {
	return codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: name, Cell: cell}}
}

func schemaReadsBack(c *check) {
	const nested = "frozen<map<text, frozen<list<frozen<2nd_t>>>>>"
	steps := []codec.Step{
		createType("2nd_t", "z", "text", "select", "frozen<set<int>>", `Имя "x"`, "blob"),
		createType("date_t", "nested", nested, "pair", "frozen<tuple<int, text>>"),
		addField("2nd_t", "a", "timestamp"),
		createTable("Select", "date_t"),
		createTable("digit", "2nd_t"),
	}
	reader := c.handle()
	want, err := reader.Schema(c.ctx)
	c.ok(err)
	c.apply(append(steps, steps...)...)

	want.Types = append(want.Types, udt("2nd_t", "z", "text", "select", "frozen<set<int>>", `Имя "x"`, "blob", "a", "timestamp"), steps[1].Type)
	want.Tables = append(want.Tables, steps[3].Table, steps[4].Table)
	slices.SortFunc(want.Types, func(a, b codec.UDT) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(want.Tables, func(a, b codec.Table) int { return cmp.Compare(a.Name, b.Name) })
	for range 2 {
		got, err := reader.Schema(c.ctx)
		c.ok(err)
		c.equal(got, want)
		clear(got.Types[0].Fields) // the caller's to change
		clear(got.Tables)
	}
}

func growingType(c *check) {
	const name, short, long = "storetest_growing", "\x00\x00\x00\x01a", "\xff\xff\xff\xff\x00\x00\x00\x01b"
	write := func(row, cell string) {
		m := c.put(row, 1, cell)
		m.Table = name
		c.write(m)
	}
	old, other := c.db, c.handle()
	_, err := old.Get(c.ctx, name, []store.Key{c.key("1")})
	c.fails("Get before the table exists", err, store.ErrNoTable)
	c.db = other
	c.apply(createType("growing_t", "a", "text"), createTable(name, "growing_t"))

	var keys []store.Key
	var want []store.Entry
	round := func(db store.Store, cell string) {
		c.db = db
		row := fmt.Sprint(len(keys))
		write(row, cell)
		keys, want = append(keys, c.key(row)), append(want, entry(row, 1, cell))
		got, err := db.Get(c.ctx, name, keys)
		c.ok(err)
		c.equal(got, want)
		got, err = db.Scan(c.ctx, name, c.partition, []store.Range{{}})
		c.ok(err)
		c.equal(got, want)
	}
	round(old, short)
	round(old, short)
	c.db = other
	c.apply(addField("growing_t", "b", "text"))
	round(other, long)
	round(old, long)
	round(old, short)
}

// refuses requires that each step is invalid, and leaves the schema as it was.
func (c *check) refuses(steps map[string]codec.Step) {
	c.t.Helper()
	c.apply(createType("inner_t", "a", "int"), createType("outer_t", "inner", "frozen<list<frozen<inner_t>>>"))
	before := c.schema()
	lock := c.lock(c.db)
	for name, step := range steps {
		c.fails(name, lock.Apply(c.ctx, step), store.ErrInvalid)
	}
	c.ok(lock.Unlock(c.ctx))
	c.equal(c.schema(), before)
}

func clashingSteps(c *check) {
	c.refuses(map[string]codec.Step{
		"no kind":                   {},
		"a type again, changed":     createType("inner_t", "b", "int"),
		"a field again, changed":    addField("inner_t", "a", "text"),
		"a field of a missing type": addField("missing_t", "a", "int"),
		"a table again, changed":    createTable(table, "inner_t"),
		"a table of a missing type": createTable("bad", "missing_t"),
	})
}

// scripts covers what only a store that sends a step's text to a server must do.
func scripts(c *check) {
	scripter, ok := c.db.(store.Scripter)
	if !ok {
		c.t.Skip("the store is no store.Scripter")
	}
	for name, step := range map[string]codec.Step{
		"new_t": createType("new_t", "a", "int"), "new_field": addField("new_t", "new_field", "int"),
		"new_table": createTable("new_table", "new_t"),
	} {
		if script := scripter.Script(step); !strings.Contains(script, name) || strings.HasSuffix(script, ";") {
			c.failf("Script returned %q, want a statement about %s with no final semicolon", script, name)
		}
	}
	c.refuses(map[string]codec.Step{
		"a type named like a native":  createType("date", "a", "int"),
		"an upper-case type name":     createType("Bad_t", "a", "int"),
		"a type with no field":        createType("bad_t"),
		"a field with no name":        createType("bad_t", "", "int"),
		"a repeated field":            createType("bad_t", "a", "int", "a", "int"),
		"an unknown native type":      createType("bad_t", "a", "string"),
		"a counter":                   createType("bad_t", "a", "counter"),
		"an unknown UDT":              createType("bad_t", "a", "frozen<missing_t>"),
		"a UDT that is not frozen":    createType("bad_t", "a", "inner_t"),
		"a map of one type":           createType("bad_t", "a", "frozen<map<int>>"),
		"CQL in a type":               createType("bad_t", "a", "int, b int"),
		"a type in itself":            createType("bad_t", "a", "frozen<bad_t>"),
		"a cycle":                     addField("inner_t", "b", "frozen<outer_t>"),
		"a table name with a hyphen":  createTable("bad-name", ""),
		"a table name of 49 letters":  createTable(strings.Repeat("x", 49), ""),
		"a table with no name at all": createTable("", ""),
	})
}

func lockExcludes(c *check) {
	handles := []store.Store{c.db, c.handle()}
	first := c.lock(c.db)
	excluded := func() {
		for _, db := range handles {
			brief, cancel := context.WithTimeout(c.ctx, 200*time.Millisecond)
			_, err := db.Lock(brief)
			cancel()
			c.fails("a second Lock", err, context.DeadlineExceeded)
		}
	}
	excluded()
	c.ok(first.Unlock(c.ctx))
	second := c.lock(handles[1])
	c.fails("Apply after Unlock", first.Apply(c.ctx, createTable("storetest_unlocked", "")), nil)
	_ = first.Unlock(c.ctx) // may complain, but must not free another's lock
	excluded()
	c.ok(second.Unlock(c.ctx))

	var holders atomic.Int32
	errs := make([]error, 4)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			lock, err := handles[i%2].Lock(c.ctx)
			if err != nil {
				errs[i] = err
				return
			}
			if holders.Add(1) > 1 {
				err = errors.New("two holders at once")
			}
			time.Sleep(20 * time.Millisecond)
			holders.Add(-1)
			errs[i] = errors.Join(err, lock.Unlock(c.ctx))
		})
	}
	wg.Wait()
	c.ok(errors.Join(errs...))
}
