package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/lastgood/lastgood/store"
)

// modelRows is sorted, and has rows that are prefixes of others.
var modelRows = []string{"", "\x00", "a", "a\x00", "aa", "b", "c", "d", "e", "\xff", "\xff\xff"}

func agreesWithModel(c *check) {
	rule := c.rule
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		c.partition = fmt.Appendf(nil, "%s/%d", c.t.Name(), seed)
		var history []store.Mutation
		for round := range 20 {
			c.rule = fmt.Sprintf("%s (seed %d, round %d)", rule, seed, round)
			batch := make([]store.Mutation, 1+random.IntN(6))
			for i := range batch {
				// Stamps drift upwards, yet often tie or arrive late.
				batch[i] = c.randomMutation(random, int64(1+round+random.IntN(10)))
			}
			c.write(batch...)
			history = append(history, batch...)
			c.compare(random, history)
		}
	}
}

func (c *check) randomMutation(random *rand.Rand, stamp int64) store.Mutation {
	i := random.IntN(len(modelRows))
	switch random.IntN(8) {
	case 0:
		return c.delete(modelRows[i], stamp)
	case 1, 2:
		return c.deleteRange(modelRows[i], rowAt(i+1+random.IntN(6)), stamp)
	default:
		// Puts that tie have the same cell, since the contract lets either win.
		return c.put(modelRows[i], stamp, fmt.Sprint(i, "@", stamp))
	}
}

// rowAt returns no bound for a position past the last row.
func rowAt(i int) string {
	if i >= len(modelRows) {
		return ""
	}
	return modelRows[i]
}

func (c *check) compare(random *rand.Rand, history []store.Mutation) {
	c.t.Helper()
	var ranges []store.Range
	for i := random.IntN(3); i < len(modelRows); i += random.IntN(3) {
		from := modelRows[i]
		i += 1 + random.IntN(4)
		ranges = append(ranges, span(from, rowAt(i)))
	}
	var keys []store.Key
	var all, inRanges []store.Entry
	for _, row := range modelRows {
		e := replay(history, row)
		keys, all = append(keys, c.key(row)), append(all, e)
		if e.Cell != nil && slices.ContainsFunc(ranges, func(r store.Range) bool { return contains(r, row) }) {
			inRanges = append(inRanges, e)
		}
	}
	c.equal(c.get(keys...), all)
	c.equal(c.scan(ranges...), inRanges)
}

// replay is the model: what a row holds, by the letter of the contract.
func replay(history []store.Mutation, row string) store.Entry {
	var newest store.Entry
	var deleted int64
	for _, m := range history {
		switch here := string(m.Key.Row) == row; {
		case m.Op == store.Put && here && m.Stamp > newest.Stamp:
			newest = entry(row, m.Stamp, string(m.Cell))
		case m.Op == store.Delete && here, m.Op == store.DeleteRange && contains(m.Rows, row):
			deleted = max(deleted, m.Stamp)
		}
	}
	if deleted >= newest.Stamp {
		return store.Entry{}
	}
	return newest
}

func contains(r store.Range, row string) bool {
	return string(r.From) <= row && (len(r.To) == 0 || row < string(r.To))
}
