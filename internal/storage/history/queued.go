package history

import (
	"cmp"
	"slices"
	"sort"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// An outline describes a queued answer. A hot key queues thousands that overlap,
// and their outlines show which few have to be decoded.
type outline struct {
	Range
	items Range // from the first item to just after the last; empty if there are none
	order Order
	hole  bool
}

func outlineOf(r *cell.Record) *outline { return r.Outline.(*outline) }

// A piece is the ranges for which one queued answer is the newest.
type piece struct {
	record *cell.Record
	ranges []Range
}

// bytesToDecode is zero if the outline says all that there is to know of the piece.
func (p piece) bytesToDecode() int {
	if slices.ContainsFunc(p.ranges, outlineOf(p.record).items.overlaps) {
		return len(p.record.Value)
	}
	return 0
}

// newestPieces divides r among the queued answers, newest first.
func newestPieces(records []cell.Record, r Range) (pieces []piece) {
	var newestFirst []*cell.Record
	for i := range slices.Backward(records) {
		if outlineOf(&records[i]).overlaps(r) {
			newestFirst = append(newestFirst, &records[i])
		}
	}
	slices.SortFunc(newestFirst, func(a, b *cell.Record) int { return cmp.Compare(b.Stamp, a.Stamp) })

	open := []Range{r} // what no newer answer covers; sorted and disjoint
	for _, record := range newestFirst {
		covers := outlineOf(record).Range
		first := sort.Search(len(open), func(i int) bool { return covers.From.before(open[i].To) })
		p, end := piece{record: record}, first
		for ; end < len(open) && open[end].overlaps(covers); end++ {
			p.ranges = append(p.ranges, open[end].intersect(covers))
		}
		if end == first {
			continue
		}
		rest := []Range{{open[first].From, covers.From}, {covers.To, open[end-1].To}}
		open, pieces = slices.Replace(open, first, end, slices.DeleteFunc(rest, Range.Empty)...), append(pieces, p)
	}
	return pieces
}

// decodePieces returns the spans of pieces. One that cannot be decoded is a hole.
func (x *Index[T]) decodePieces(pieces []piece) (spans []Span[T]) {
	for _, p := range pieces {
		o := outlineOf(p.record)
		whole := spanOf[T](o.Range, p.record.Stamp, p.record.At)
		whole.Order, whole.Hole = o.order, o.hole
		if p.bytesToDecode() > 0 {
			decoded, ok := x.spans(p.record)
			whole.Hole = !ok
			if ok {
				whole.Items = decoded[0].Items
			}
		}
		for _, r := range p.ranges {
			s := x.When.clip(whole, r)
			if len(s.Items) < len(whole.Items)/2 {
				s.Items = slices.Clone(s.Items) // so that a sliver does not keep the whole answer in memory
			}
			spans = append(spans, s)
		}
	}
	return spans
}

// queuedOrder returns the order of the newest queued answer that shows one.
func queuedOrder(records []cell.Record) (order Order) {
	var newest cell.Stamp
	for i := range records {
		if r := &records[i]; outlineOf(r).order != Unknown && r.Stamp > newest {
			order, newest = outlineOf(r).order, r.Stamp
		}
	}
	return order
}
