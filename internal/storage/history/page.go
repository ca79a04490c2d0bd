package history

import (
	"encoding/binary"
	"errors"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// Page is the stored form of sorted, disjoint spans.
type Page[T any] struct {
	Spans []byte // see pack
	Items []T
}

var errBadPage = errors.New("the items of a page do not match its ranges; " +
	"has the func that gives an item's time changed, or is that field not stored exactly?")

// spanFields is how many numbers describe a span.
const spanFields = 10

const holeFlag = 4

// pack writes each span as signed varints, mostly differences, since a page may
// have as many spans as items.
func pack[T any](spans []Span[T]) (p Page[T]) {
	var last Span[T]
	for _, s := range spans {
		flags := int64(s.Order)
		if s.Hole {
			flags |= holeFlag
		}
		for _, n := range [spanFields]int64{
			flags, int64(len(s.Items)),
			s.From.sec - last.To.sec, int64(s.From.nsec - last.To.nsec),
			s.To.sec - s.From.sec, int64(s.To.nsec - s.From.nsec),
			int64(s.Stamp.first - last.Stamp.first), int64(s.Stamp.last - s.Stamp.first),
			int64(s.At.first - s.Stamp.first.Time()), int64(s.At.last - s.At.first),
		} {
			p.Spans = binary.AppendVarint(p.Spans, n)
		}
		if last = s; len(spans) == 1 {
			p.Items = s.Items
		} else {
			p.Items = append(p.Items, s.Items...)
		}
	}
	return p
}

// unpack is the inverse of pack. It checks that each item is where it belongs.
func (when Timing[T]) unpack(p Page[T]) ([]Span[T], error) {
	spans, err := splitSpans(p)
	for _, s := range spans {
		if order, err := when.inspect(s.Items, s.Range); err != nil || order == Descending {
			return nil, errBadPage
		}
	}
	return spans, err
}

// splitSpans gives each span of a page its items, and does not look at them.
func splitSpans[T any](p Page[T]) (spans []Span[T], err error) {
	var last Span[T]
	for len(p.Spans) > 0 {
		var f [spanFields]int64
		for i := range f {
			var size int
			if f[i], size = binary.Varint(p.Spans); size <= 0 {
				return nil, errBadPage
			}
			p.Spans = p.Spans[size:]
		}
		s := Span[T]{Order: Order(f[0] &^ holeFlag), Hole: f[0]&holeFlag != 0}
		s.From = Instant{last.To.sec + f[2], last.To.nsec + int32(f[3])}
		s.To = Instant{s.From.sec + f[4], s.From.nsec + int32(f[5])}
		s.Stamp.first = last.Stamp.first + cell.Stamp(f[6])
		s.Stamp.last = s.Stamp.first + cell.Stamp(f[7])
		s.At.first = s.Stamp.first.Time() + cell.Time(f[8])
		s.At.last = s.At.first + cell.Time(f[9])
		if f[1] < 0 || f[1] > int64(len(p.Items)) || s.Empty() || s.From.before(last.To) || s.To.sec > gridEnd {
			return nil, errBadPage
		}
		s.Items, p.Items = p.Items[:f[1]:f[1]], p.Items[f[1]:]
		spans, last = append(spans, s), s
	}
	if len(p.Items) > 0 {
		return nil, errBadPage
	}
	return spans, nil
}

var (
	errOutside    = errors.New("an item lies outside the range that was asked for; from is included and to is not")
	errDisordered = errors.New("the items are in neither ascending nor descending order of time")
)

// inspect returns the order of items, which must all lie in r.
func (when Timing[T]) inspect(items []T, r Range) (order Order, err error) {
	var last Instant
	for i, item := range items {
		at := At(when(item))
		if at.before(r.From) || !at.before(r.To) {
			return Unknown, errOutside
		}
		if i > 0 && at != last {
			step := Ascending
			if at.before(last) {
				step = Descending
			}
			if order != Unknown && order != step {
				return Unknown, errDisordered
			}
			order = step
		}
		last = at
	}
	return order, nil
}
