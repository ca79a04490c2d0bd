package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/store"
)

var limitRules = []rule{
	{"BadMutations", "Write names each mutation that it refuses, applies the others, and puts no key or cell in an error", badMutations},
	{"BadReads", "a read of a missing table is ErrNoTable, and one that can never work is ErrInvalid", badReads},
	{"LongestKey", "a partition and a row of MaxKeyBytes each are stored, and can bound a range", longestKey},
	{"LargestCell", "a cell of MaxCellBytes is stored, and a Scan of more than MaxScanBytes is ErrTooLarge", largestCell},
}

var lifeRules = []rule{
	{"EndedContext", "a call whose context has ended fails with the context's error", endedContext},
	{"Close", "after Close calls fail, a second Close does nothing, and the data and the lock are free for the next handle", closes},
}

func badMutations(c *check) {
	const secret = "s3cret"
	c.partition = append(c.partition, secret...)
	cases := []struct {
		name   string
		change func(*store.Mutation)
		want   error
	}{
		{"no table", func(m *store.Mutation) { m.Table = "storetest_missing" }, store.ErrNoTable},
		{"impossible table", func(m *store.Mutation) { m.Table = `x" y` }, store.ErrNoTable},
		{"no operation", func(m *store.Mutation) { m.Op = 0 }, store.ErrInvalid},
		{"no partition", func(m *store.Mutation) { m.Key.Partition = nil }, store.ErrInvalid},
		{"long row", func(m *store.Mutation) { m.Key.Row = make([]byte, 1<<16) }, store.ErrInvalid},
		{"no stamp", func(m *store.Mutation) { m.Stamp = 0 }, store.ErrInvalid},
		{"no cell", func(m *store.Mutation) { m.Cell = nil }, store.ErrInvalid},
		{"negative TTL", func(m *store.Mutation) { m.TTL = -time.Second }, store.ErrInvalid},
		{"backward range", func(m *store.Mutation) { m.Op, m.Rows = store.DeleteRange, span("z", "a") }, store.ErrInvalid},
		{"large cell", func(m *store.Mutation) { m.Cell = make([]byte, store.MaxCellBytes+1) }, store.ErrTooLarge},
	}
	var mutations []store.Mutation
	var want []store.Entry
	for i, bad := range cases {
		m := c.put(secret, 1, secret)
		bad.change(&m)
		row := fmt.Sprintf("%02d", i)
		mutations, want = append(mutations, m, c.put(row, 1, "good")), append(want, entry(row, 1, "good"))
	}
	errs := c.db.Write(c.ctx, mutations)
	c.equal(len(errs), len(mutations))
	for i, bad := range cases {
		c.fails(bad.name, errs[2*i], bad.want)
		c.ok(errs[2*i+1])
		if text := errs[2*i].Error(); strings.Contains(text, secret) || strings.Contains(text, fmt.Sprintf("%x", secret)) {
			c.failf("%s: the error shows the data: %s", bad.name, text)
		}
	}
	c.holds(want...)
}

func badReads(c *check) {
	_, err := c.db.Get(c.ctx, "storetest_missing", []store.Key{c.key("a")})
	c.fails("Get of a missing table", err, store.ErrNoTable)
	_, err = c.db.Scan(c.ctx, "storetest_missing", c.partition, []store.Range{{}})
	c.fails("Scan of a missing table", err, store.ErrNoTable)
	_, err = c.db.Get(c.ctx, table, []store.Key{c.key("a"), {}})
	c.fails("Get with no partition", err, store.ErrInvalid)
	_, err = c.db.Scan(c.ctx, table, nil, []store.Range{{}})
	c.fails("Scan with no partition", err, store.ErrInvalid)
	_, err = c.db.Scan(c.ctx, table, c.partition, []store.Range{span("a", "c"), span("b", "d")})
	c.fails("Scan of overlapping ranges", err, store.ErrInvalid)
}

func longestKey(c *check) {
	// Random bytes do not compress.
	noise, random := make([]byte, 2*store.MaxKeyBytes), rand.NewChaCha8([32]byte{})
	_, _ = random.Read(noise)
	c.partition = noise[:store.MaxKeyBytes]
	tail := string(noise[store.MaxKeyBytes+1:])
	c.write(c.put("a"+tail, 1, "deleted"), c.put("b"+tail, 1, "kept"), c.deleteRange("a"+tail, "b"+tail, 2))
	c.holds(entry("b"+tail, 1, "kept"))
}

func largestCell(c *check) {
	if testing.Short() {
		c.t.Skip("writes more than MaxScanBytes")
	}
	m := c.put("", 1, "")
	m.Cell = bytes.Repeat([]byte("0123456789abcdef"), store.MaxCellBytes/16)
	for row := range store.MaxScanBytes/store.MaxCellBytes + 1 {
		m.Key.Row = []byte{byte(row)}
		// A busy server may time out on this much, which the contract allows.
		for errs := c.db.Write(c.ctx, []store.Mutation{m}); errs != nil; errs = c.db.Write(c.ctx, []store.Mutation{m}) {
			if c.ctx.Err() != nil || errors.Is(errs[0], store.ErrTooLarge) || errors.Is(errs[0], store.ErrInvalid) {
				c.ok(errs[0])
			}
			time.Sleep(time.Second)
		}
	}
	if got := c.get(m.Key)[0].Cell; !bytes.Equal(got, m.Cell) {
		c.failf("a cell of %d bytes came back changed, with %d bytes", len(m.Cell), len(got))
	}
	c.equal(len(c.scan(span("", "\x02"))), 2)
	_, err := c.db.Scan(c.ctx, table, c.partition, []store.Range{span("", "\x09"), span("\x09", "")})
	c.fails("Scan", err, store.ErrTooLarge)
	c.write(c.deleteRange("", "", 2))
}

// allFail requires that every call that can fail does so, with want unless it is nil.
func (c *check) allFail(ctx context.Context, want error) {
	c.t.Helper()
	errs := c.db.Write(ctx, []store.Mutation{c.put("b", 1, "x"), c.delete("c", 1)})
	c.equal(len(errs), 2)
	c.fails("a put", errs[0], want)
	c.fails("a delete", errs[1], want)
	_, err := c.db.Get(ctx, table, []store.Key{c.key("a")})
	c.fails("Get", err, want)
	_, err = c.db.Scan(ctx, table, c.partition, []store.Range{{}})
	c.fails("Scan", err, want)
	_, err = c.db.Schema(ctx)
	c.fails("Schema", err, want)
	_, err = c.db.Lock(ctx)
	c.fails("Lock", err, want)
}

func endedContext(c *check) {
	c.write(c.put("a", 1, "x"))
	ended, cancel := context.WithCancel(c.ctx)
	cancel()
	c.allFail(ended, context.Canceled)
	c.equal(c.get(c.key("a")), []store.Entry{entry("a", 1, "x")})
}

func closes(c *check) {
	c.write(c.put("a", 1, "kept"), c.delete("d", 5), c.deleteRange("e", "f", 5))
	lock := c.lock(c.db)
	c.ok(c.db.Close())
	c.ok(c.db.Close())
	c.allFail(c.ctx, nil)
	c.fails("Apply", lock.Apply(c.ctx, createTable("storetest_closed", "")), nil)

	c.db = c.handle()
	c.write(c.put("d", 4, "late"), c.put("e", 4, "late"))
	c.holds(entry("a", 1, "kept"))
	c.apply()
}
