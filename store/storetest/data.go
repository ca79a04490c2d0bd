package storetest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lastgood/lastgood/store"
)

var dataRules = []rule{
	{"GetKeepsOrder", "Get returns one entry for each key, in order, with a nil Cell for an absent one", getKeepsOrder},
	{"EmptyRequests", "a request for nothing succeeds", emptyRequests},
	{"EmptyRow", "a nil row and an empty row are the same row, and the first", emptyRow},
	{"KeysAreDistinct", "tables, partitions and rows are compared whole, as bytes", keysAreDistinct},
	{"ScanRanges", "Scan returns the rows from From up to but not including To, in byte order; an empty To is no bound", scanRanges},
	{"HighestStampDecides", "the highest stamp decides, whatever the order of arrival, and a delete wins a tie", highestStampDecides},
	{"RangeDelete", "a range delete hides the rows of its range with no higher stamp, also those that arrive later", rangeDelete},
	{"Expiry", "a cell expires after its TTL, rounded up to a second, and goes on hiding older puts; zero is for ever", expiry},
	{"NoSharedMemory", "a store keeps no slice that it is given, and the caller owns those that it returns", noSharedMemory},
	{"ManyRows", "a large Write, Get or Scan loses nothing", manyRows},
	{"ConcurrentWriters", "handles are safe for concurrent use, and the highest stamp decides across them", concurrentWriters},
	{"RacingRangeDeletes", "the highest stamp decides also when a put and a range delete arrive at the same moment", racingRangeDeletes},
	{"AgreesWithModel", "after any mutations, in any order, each row shows the put with the highest stamp unless a delete is as high", agreesWithModel},
}

func getKeepsOrder(c *check) {
	now := time.Now().UnixMicro()
	c.write(c.put("a", 1, "one"), c.put("b", now, "\x00two\xff"))
	elsewhere := store.Key{Partition: []byte("unwritten"), Row: []byte("a")}
	c.equal(c.get(c.key("b"), c.key("none"), c.key("a"), elsewhere, c.key("b")),
		[]store.Entry{entry("b", now, "\x00two\xff"), {}, entry("a", 1, "one"), {}, entry("b", now, "\x00two\xff")})
}

func emptyRequests(c *check) {
	c.write()
	c.write(c.put("a", 1, "x"), c.deleteRange("a", "a", 2))
	c.equal(c.get(), []store.Entry{})
	c.equal(c.scan(), []store.Entry{})
	c.equal(c.scan(span("a", "a")), []store.Entry{})
	c.holds(entry("a", 1, "x"))
}

func emptyRow(c *check) {
	put, remove := c.put("", 2, "new"), c.delete("", 3)
	put.Key.Row, remove.Key.Row = nil, nil
	c.writeEach(c.put("", 1, "old"), put, c.put("\x00", 1, "zero"))
	c.holds(entry("", 2, "new"), entry("\x00", 1, "zero"))
	c.equal(c.get(put.Key), []store.Entry{entry("", 2, "new")})
	c.write(remove)
	c.holds(entry("\x00", 1, "zero"))
}

func keysAreDistinct(c *check) {
	longer, other := c.put("b", 1, "longer partition"), c.put("ab", 1, "other table")
	longer.Key.Partition = append(slices.Clone(c.partition), 'a')
	other.Table = otherTable
	c.write(c.put("ab", 1, "ours"), longer, other)
	c.holds(entry("ab", 1, "ours"))

	c.write(c.deleteRange("", "", 9))
	c.holds()
	c.equal(c.get(longer.Key), []store.Entry{entry("b", 1, "longer partition")})
	got, err := c.db.Get(c.ctx, otherTable, []store.Key{other.Key})
	c.ok(err)
	c.equal(got, []store.Entry{entry("ab", 1, "other table")})
}

func scanRanges(c *check) {
	var all []store.Entry
	for _, row := range []string{"", "\x00", "a", "a\x00", "ab", "b", "\x7f", "\x80", "\xff", "\xff\xff"} {
		c.write(c.put(row, 1, "x"+row))
		all = append(all, entry(row, 1, "x"+row))
	}
	c.holds(all...)
	c.equal(c.scan(span("a", "b")), all[2:5])
	c.equal(c.scan(span("", "a")), all[:2])
	c.equal(c.scan(span("\x80", "")), all[7:])
	c.equal(c.scan(span("a", "ab"), span("ab", "b"), span("c", "d"), span("\xff", "")), slices.Concat(all[2:5], all[8:]))
}

func highestStampDecides(c *check) {
	c.writeEach(
		c.put("in order", 1, "old"), c.put("in order", 2, "new"),
		c.put("late put", 2, "new"), c.put("late put", 1, "old"),
		c.put("late delete", 2, "new"), c.delete("late delete", 1),
		c.delete("revived", 1), c.put("revived", 2, "new"),
		c.put("repeated", 2, "new"), c.put("repeated", 2, "new"),
		c.put("deleted", 1, "old"), c.delete("deleted", 2),
		c.delete("deleted first", 2), c.put("deleted first", 1, "old"),
		c.put("tie", 1, "old"), c.delete("tie", 1),
		c.delete("tie, delete first", 1), c.put("tie, delete first", 1, "old"),
	)
	c.write(c.put("one write", 2, "new"), c.put("one write", 1, "old"), c.delete("one tie", 1), c.put("one tie", 1, "old"))
	c.holds(entry("in order", 2, "new"), entry("late delete", 2, "new"), entry("late put", 2, "new"),
		entry("one write", 2, "new"), entry("repeated", 2, "new"), entry("revived", 2, "new"))
	c.lacks("deleted", "deleted first", "tie", "tie, delete first", "one tie")
}

func rangeDelete(c *check) {
	c.writeEach(
		c.put("a", 1, "before"), c.put("b", 5, "tie"), c.put("c", 6, "newer"), c.put("f", 1, "after"),
		c.deleteRange("b", "f", 5),
		c.put("d", 5, "late"), c.put("e", 6, "revived"),
	)
	c.holds(entry("a", 1, "before"), entry("c", 6, "newer"), entry("e", 6, "revived"), entry("f", 1, "after"))
	c.lacks("b", "d")

	// A wider and older delete must not weaken the first.
	c.writeEach(c.deleteRange("", "", 2), c.put("d", 4, "late"), c.put("g", 2, "late"), c.put("h", 3, "newer"))
	c.holds(entry("c", 6, "newer"), entry("e", 6, "revived"), entry("h", 3, "newer"))
}

func expiry(c *check) {
	expiring := func(row string, stamp int64, ttl time.Duration) store.Mutation {
		m := c.put(row, stamp, "x")
		m.TTL = ttl
		return m
	}
	c.writeEach(expiring("kept", 1, 2*time.Second), c.put("kept", 2, "x"), expiring("long", 1, 500*24*time.Hour),
		c.put("short", 1, "x"), expiring("short", 3, time.Second), expiring("tiny", 1, time.Nanosecond), expiring("last", 1, 2*time.Second))
	for len(c.scan(store.Range{})) > 2 {
		time.Sleep(100 * time.Millisecond)
	}
	c.write(c.put("short", 2, "late"))
	c.holds(entry("kept", 2, "x"), entry("long", 1, "x"))
	c.lacks("short", "tiny", "last")
}

func noSharedMemory(c *check) {
	put, erase := c.put("a", 1, "cell"), c.deleteRange("x", "y", 5)
	put.Key.Partition = slices.Clone(c.partition)
	c.write(put, erase, c.put("b", 1, "next"))
	for _, given := range [][]byte{put.Key.Partition, put.Key.Row, put.Cell, erase.Rows.From, erase.Rows.To} {
		clear(given)
	}
	c.write(c.put("x", 1, "hidden"))

	twice := c.get(c.key("a"), c.key("a"))
	scanned := c.scan(store.Range{})
	c.equal(len(scanned), 2)
	for _, e := range []store.Entry{twice[0], scanned[0]} {
		clear(e.Row[:cap(e.Row)])
		clear(e.Cell[:cap(e.Cell)])
	}
	c.equal([]store.Entry{twice[1], scanned[1]}, []store.Entry{entry("a", 1, "cell"), entry("b", 1, "next")})
	c.holds(entry("a", 1, "cell"), entry("b", 1, "next"))
}

func manyRows(c *check) {
	var mutations []store.Mutation
	var keys []store.Key
	var rows, scattered []store.Entry
	for i := range 1024 {
		name := fmt.Sprintf("%04d", i)
		apart := c.put(name, 1, "apart "+name)
		apart.Key.Partition = fmt.Appendf(nil, "%s/%d", c.partition, i%700)
		mutations, keys = append(mutations, c.put(name, 1, name), apart), append(keys, apart.Key)
		rows, scattered = append(rows, entry(name, 1, name)), append(scattered, entry(name, 1, "apart "+name))
	}
	c.write(mutations...)
	c.holds(rows...)
	c.equal(c.get(keys...), scattered)
}

func concurrentWriters(c *check) {
	const writers, rounds = 8, 10
	handles := []store.Store{c.db, c.handle()}
	errs := make([]error, writers)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for round := range rounds {
				stamp := int64(1 + round*writers + w)
				failed := handles[w%2].Write(c.ctx, []store.Mutation{c.put("row", stamp, fmt.Sprint(stamp))})
				got, err := handles[(w+1)%2].Get(c.ctx, table, []store.Key{c.key("row")})
				if err == nil && (got[0].Stamp < stamp || string(got[0].Cell) != fmt.Sprint(got[0].Stamp)) {
					err = fmt.Errorf("read %q at stamp %d after writing stamp %d", got[0].Cell, got[0].Stamp, stamp)
				}
				errs[w] = errors.Join(errs[w], errors.Join(failed...), err)
			}
		})
	}
	wg.Wait()
	c.ok(errors.Join(errs...))
	c.holds(entry("row", writers*rounds, fmt.Sprint(writers*rounds)))
}

func racingRangeDeletes(c *check) {
	handles := []store.Store{c.db, c.handle(), c.handle()}
	for round := range 40 {
		c.partition = fmt.Appendf(nil, "%s/%d", c.t.Name(), round)
		// The older puts are many, so that the deletes arrive while they are being written.
		older := []store.Mutation{c.put("newer", 4, "x")}
		for row := range 1 + 3*round {
			older = append(older, c.put(fmt.Sprint("row ", row), 2, "x"))
		}
		writes := [][]store.Mutation{older, {c.deleteRange("", "row 2", 3)}, {c.deleteRange("row 1", "", 2)}}
		errs := make([]error, len(writes))
		var wg sync.WaitGroup
		for i := range writes {
			wg.Go(func() { errs[i] = errors.Join(handles[i].Write(c.ctx, writes[i])...) })
		}
		wg.Wait()
		c.ok(errors.Join(errs...))
		c.write(c.put("row 1", 3, "late"), c.put("row 9", 2, "late"))
		c.holds(entry("newer", 4, "x"))
	}
}
