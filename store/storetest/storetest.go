package storetest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
)

// The blob tables that all checks share, since a table is slow to create on a cluster.
const (
	table      = "storetest"
	otherTable = "storetest_Other"
)

// Run tests a store. Every call of open must return a new handle on the same
// data, as another process would get, and the data must be empty at first. Run
// closes the handles. With -short it leaves out the checks that move hundreds
// of megabytes.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	ready := t.Run("NewStoreIsEmpty", func(t *testing.T) {
		c := newCheck(t, open, "a new store has no types and no tables, and creates those it is told to")
		c.equal(c.schema(), codec.Schema{})
		c.apply(createTable(table, ""), createTable(otherTable, ""))
	})
	if !ready {
		return
	}
	for _, rules := range [][]rule{dataRules, limitRules, schemaRules, exportRules, lifeRules} {
		for _, r := range rules {
			t.Run(r.name, func(t *testing.T) { r.test(newCheck(t, open, r.text)) })
		}
	}
}

type rule struct {
	name, text string
	test       func(*check)
}

// A check is the test of one rule, with a handle and a partition of its own.
type check struct {
	t         *testing.T
	rule      string
	open      func(*testing.T) store.Store
	ctx       context.Context
	db        store.Store
	partition []byte
}

func newCheck(t *testing.T, open func(*testing.T) store.Store, text string) *check {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	c := &check{t: t, rule: text, open: open, ctx: ctx, partition: []byte(t.Name())}
	c.db = c.handle()
	return c
}

func (c *check) handle() store.Store {
	db := c.open(c.t)
	c.t.Cleanup(func() {
		if err := db.Close(); err != nil {
			c.t.Errorf("Close: %v", err)
		}
	})
	return db
}

func (c *check) failf(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("%s\nThe rule: %s.", fmt.Sprintf(format, args...), c.rule)
}

func (c *check) ok(err error) {
	c.t.Helper()
	if err != nil {
		c.failf("unexpected error: %v", err)
	}
}

// fails requires an error, and that it is want unless want is nil.
func (c *check) fails(what string, err, want error) {
	c.t.Helper()
	if err == nil {
		c.failf("%s succeeded", what)
	}
	if want != nil && !errors.Is(err, want) {
		c.failf("%s: got error %q, want one that is %q", what, err, want)
	}
}

func (c *check) equal(got, want any) {
	c.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.failf("(-want +got):\n%s", diff)
	}
}

func (c *check) key(row string) store.Key {
	return store.Key{Partition: c.partition, Row: []byte(row)}
}

func (c *check) put(row string, stamp int64, cell string) store.Mutation {
	return store.Mutation{Op: store.Put, Table: table, Key: c.key(row), Stamp: stamp, Cell: []byte(cell)}
}

func (c *check) delete(row string, stamp int64) store.Mutation {
	return store.Mutation{Op: store.Delete, Table: table, Key: c.key(row), Stamp: stamp}
}

func (c *check) deleteRange(from, to string, stamp int64) store.Mutation {
	return store.Mutation{Op: store.DeleteRange, Table: table, Key: c.key(""), Rows: span(from, to), Stamp: stamp}
}

func span(from, to string) store.Range { return store.Range{From: []byte(from), To: []byte(to)} }

func entry(row string, stamp int64, cell string) store.Entry {
	return store.Entry{Row: []byte(row), Stamp: stamp, Cell: []byte(cell)}
}

func (c *check) write(mutations ...store.Mutation) {
	c.t.Helper()
	if errs := c.db.Write(c.ctx, mutations); errs != nil {
		c.failf("Write returned %d entries, want nil: %v", len(errs), errors.Join(errs...))
	}
}

// writeEach makes the mutations arrive in order.
func (c *check) writeEach(mutations ...store.Mutation) {
	c.t.Helper()
	for _, m := range mutations {
		c.write(m)
	}
}

func (c *check) get(keys ...store.Key) []store.Entry {
	c.t.Helper()
	entries, err := c.db.Get(c.ctx, table, keys)
	c.ok(err)
	if len(entries) != len(keys) {
		c.failf("Get returned %d entries for %d keys", len(entries), len(keys))
	}
	for i, e := range entries {
		if e.Cell == nil {
			entries[i] = store.Entry{} // the contract leaves its other fields open
		} else if len(e.Cell) == 0 {
			c.failf("Get returned an empty cell; an absent one is nil")
		}
	}
	return entries
}

func (c *check) scan(ranges ...store.Range) []store.Entry {
	c.t.Helper()
	entries, err := c.db.Scan(c.ctx, table, c.partition, ranges)
	c.ok(err)
	return entries
}

// holds requires that the partition has just these entries, by Scan and by Get.
func (c *check) holds(want ...store.Entry) {
	c.t.Helper()
	c.equal(c.scan(store.Range{}), want)
	keys := make([]store.Key, len(want))
	for i, e := range want {
		keys[i] = c.key(string(e.Row))
	}
	c.equal(c.get(keys...), want)
}

func (c *check) lacks(rows ...string) {
	c.t.Helper()
	for _, row := range rows {
		c.equal(c.get(c.key(row)), []store.Entry{{}})
	}
}

func (c *check) schema() codec.Schema {
	c.t.Helper()
	schema, err := c.db.Schema(c.ctx)
	c.ok(err)
	return schema
}

func (c *check) lock(db store.Store) store.Lock {
	c.t.Helper()
	lock, err := db.Lock(c.ctx)
	c.ok(err)
	return lock
}

func (c *check) apply(steps ...codec.Step) {
	c.t.Helper()
	lock := c.lock(c.db)
	for _, step := range steps {
		c.ok(lock.Apply(c.ctx, step))
	}
	c.ok(lock.Unlock(c.ctx))
}
