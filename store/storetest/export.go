package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastgood/lastgood/store"
)

// An export reads all of a table, so these are apart from the others.
const (
	exportTable = "storetest_export"
	largeTable  = "storetest_large"
)

// exportRules are skipped for a store that lacks the optional interface.
var exportRules = []rule{
	{"ExportHasEveryCell", "an export has each live cell with its stamp and TTL, through any handle", exportHasEveryCell},
	{"ExportIsBounded", "a part of an export ends at about ExportBytes", exportIsBoundedInBytes},
	{"ExportShowsDeletes", "a store exports its deletes with their stamps, or can be probed for them", exportShowsDeletes},
	{"ExportNeedsATable", "an export of a table that has not been created fails with ErrNoTable", exportNeedsATable},
	{"Size", "a store that holds something takes some room", sizeIsReported},
}

func (c *check) exporter(db store.Store) store.Exporter {
	exporter, ok := db.(store.Exporter)
	if !ok {
		c.t.Skip("the store is no Exporter")
	}
	return exporter
}

func (c *check) writeForExport(table string, mutations ...store.Mutation) {
	c.t.Helper()
	c.exporter(c.db)
	c.apply(createTable(table, ""))
	for i := range mutations {
		mutations[i].Table = table
	}
	c.write(mutations...)
}

// export returns the mutations of the check's own partitions, read through two handles in turn.
func (c *check) export(table string) (all []store.Mutation) {
	c.t.Helper()
	handles := []store.Exporter{c.exporter(c.db), c.exporter(c.handle())}
	var cursor []byte
	for turn := 0; turn == 0 || cursor != nil; turn++ {
		part, next, err := handles[turn%2].Export(c.ctx, table, cursor)
		c.ok(err)
		size := 0
		for _, m := range part {
			size += len(m.Cell)
			if bytes.HasPrefix(m.Key.Partition, c.partition) {
				all = append(all, m)
			}
		}
		if len(part) > 2*store.ExportRows || size > 2*store.ExportBytes {
			c.failf("a part has %d mutations, and %d bytes of cells", len(part), size)
		}
		cursor = next
	}
	return all
}

func exportHasEveryCell(c *check) {
	var puts []store.Mutation
	for i := range 2*store.ExportRows + 100 {
		m := c.put([]string{"", "\x00", "\xff\xff"}[i%3], int64(1+i), fmt.Sprint("cell ", i))
		m.Key.Partition = fmt.Appendf(slices.Clip(c.partition), "%d", i/3)
		m.TTL = time.Duration(i%2) * 500 * 24 * time.Hour
		puts = append(puts, m)
	}
	c.writeForExport(exportTable, puts...)

	found := map[int64]store.Mutation{}
	for _, m := range c.export(exportTable) {
		found[m.Stamp] = m
	}
	c.equal(len(found), len(puts))
	for _, want := range puts {
		got := found[want.Stamp]
		if got.TTL > want.TTL || got.TTL < want.TTL-10*time.Minute {
			c.failf("a cell written with a TTL of %v has %v left", want.TTL, got.TTL)
		}
		got.TTL = want.TTL
		c.equal(got, want)
	}
}

func exportShowsDeletes(c *check) {
	c.writeForExport(exportTable,
		c.put("a", 5, "deleted"), c.delete("a", 10), c.delete("b", 20),
		c.put("d", 25, "erased"), c.put("e", 35, "kept"), c.deleteRange("c", "g", 30), c.deleteRange("x", "", 40),
	)
	exported := c.export(exportTable)
	var keys []store.StampedKey
	var want []bool
	deletedAt := map[string]int64{"": 0, "a": 10, "b": 20, "c": 30, "d": 30, "g": 0, "x": 40, "\xff": 40}
	for row, at := range deletedAt {
		keys, want = append(keys, store.StampedKey{Key: c.key(row), Stamp: max(at, 1)}), append(want, at > 0)
	}
	c.equal(c.deleted(exported, keys), want)
	for i := range keys {
		keys[i].Stamp++
	}
	c.equal(c.deleted(exported, keys), make([]bool, len(keys)))

	// Looking has neither made a cell nor hidden a put.
	c.writeForExport(exportTable, c.put("g", 1, "late"))
	entries, err := c.db.Scan(c.ctx, exportTable, c.partition, []store.Range{{}})
	c.ok(err)
	c.equal(entries, []store.Entry{entry("e", 35, "kept"), entry("g", 1, "late")})
	puts := slices.DeleteFunc(c.export(exportTable), func(m store.Mutation) bool { return m.Op != store.Put })
	c.equal(len(puts), len(entries))
}

// deleted asks the store if it can be probed, and otherwise looks in its export.
func (c *check) deleted(exported []store.Mutation, keys []store.StampedKey) []bool {
	c.t.Helper()
	if prober, ok := c.db.(store.DeleteProber); ok {
		deleted, err := prober.Deleted(c.ctx, exportTable, keys)
		c.ok(err)
		return deleted
	}
	deleted := make([]bool, len(keys))
	for i, key := range keys {
		deleted[i] = slices.ContainsFunc(exported, func(m store.Mutation) bool {
			inRange := bytes.Compare(m.Rows.From, key.Row) <= 0 &&
				(len(m.Rows.To) == 0 || bytes.Compare(key.Row, m.Rows.To) < 0)
			covers := m.Op == store.DeleteRange && inRange || m.Op == store.Delete && bytes.Equal(m.Key.Row, key.Row)
			return covers && m.Stamp >= key.Stamp
		})
	}
	return deleted
}

func exportNeedsATable(c *check) {
	_, _, err := c.exporter(c.db).Export(c.ctx, "storetest_missing", nil)
	c.fails("Export", err, store.ErrNoTable)
}

func exportIsBoundedInBytes(c *check) {
	const cells = 12
	var puts []store.Mutation
	for i := range cells {
		m := c.put("", int64(1+i), strings.Repeat("x", store.ExportBytes/4))
		m.Key.Partition = append(slices.Clip(c.partition), byte(i))
		puts = append(puts, m)
	}
	c.writeForExport(largeTable, puts...)
	stamps := map[int64]bool{}
	for _, m := range c.export(largeTable) {
		stamps[m.Stamp] = true
	}
	c.equal(len(stamps), cells)
}

func sizeIsReported(c *check) {
	sizer, ok := c.db.(store.Sizer)
	if !ok {
		c.t.Skip("the store is no store.Sizer")
	}
	size, err := sizer.Size(c.ctx)
	c.ok(err)
	if size.Bytes < 0 || size.Bytes == 0 && !size.Estimated {
		c.failf("a store with tables has the size %+v", size)
	}
}
