package history

import (
	"cmp"
	"reflect"
	"slices"
	"sort"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
)

// Order is the direction in which a backend lists its items.
type Order uint8

// The orders. One item, or several at one time, do not show which it is.
const (
	Unknown Order = iota
	Ascending
	Descending
)

// A Span is what is known of one range.
type Span[T any] struct {
	Range
	// Stamp orders spans, and At is when the backend answered. Neighbours of about
	// one age are joined, so each has a first and a last value.
	Stamp bounds[cell.Stamp]
	At    bounds[cell.Time]
	Order Order
	// Hole means that the range has a newer answer than any other we hold, but
	// that we cannot give it.
	Hole bool
	// Items ascend. Those at one time keep the order that the backend gave them.
	Items []T
}

type bounds[U ~int64] struct{ first, last U }

func (b bounds[U]) join(o bounds[U]) bounds[U] {
	return bounds[U]{min(b.first, o.first), max(b.last, o.last)}
}

// spanOf returns the span of one answer, with no items yet.
func spanOf[T any](r Range, stamp cell.Stamp, at cell.Time) Span[T] {
	return Span[T]{Range: r, Stamp: bounds[cell.Stamp]{stamp, stamp}, At: bounds[cell.Time]{at, at}}
}

func (s *Span[T]) period() cell.Period {
	return cell.Period{FirstStamp: s.Stamp.first, LastStamp: s.Stamp.last, Oldest: s.At.first, Newest: s.At.last}
}

// Timing tells when an item happened.
type Timing[T any] func(T) time.Time

// count returns how many of the ascending items are before at.
func (when Timing[T]) count(items []T, at Instant) int {
	return sort.Search(len(items), func(i int) bool { return !At(when(items[i])).before(at) })
}

func (when Timing[T]) within(items []T, r Range) []T {
	items = items[when.count(items, r.From):]
	return slices.Clip(items[:when.count(items, r.To)])
}

func (when Timing[T]) clip(s Span[T], r Range) Span[T] {
	if r = s.intersect(r); r != s.Range {
		s.Range, s.Items = r, when.within(s.Items, r)
	}
	return s
}

// slice returns the part of sorted, disjoint spans that lies in r.
func (when Timing[T]) slice(spans []Span[T], r Range) (part []Span[T]) {
	first := sort.Search(len(spans), func(i int) bool { return r.From.before(spans[i].To) })
	for _, s := range spans[first:] {
		if !s.overlaps(r) {
			break
		}
		part = append(part, when.clip(s, r))
	}
	return part
}

// reverse turns the order of times round, but not that of items at one time.
func (when Timing[T]) reverse(items []T) []T {
	out := make([]T, 0, len(items))
	for end := len(items); end > 0; {
		start := end - 1
		for at := when(items[start]); start > 0 && when(items[start-1]).Equal(at); {
			start--
		}
		out, end = append(out, items[start:end]...), start
	}
	return out
}

// overlay returns, sorted and disjoint, the newest of spans at each instant.
func (when Timing[T]) overlay(spans []Span[T]) []Span[T] {
	waiting := make([]*Span[T], len(spans))
	edges := make([]Instant, 0, 2*len(spans))
	for i := range spans {
		waiting[i], edges = &spans[i], append(edges, spans[i].From, spans[i].To)
	}
	slices.SortFunc(waiting, func(a, b *Span[T]) int { return a.From.compare(b.From) })
	slices.SortFunc(edges, Instant.compare)
	edges = slices.Compact(edges)

	var out []Span[T]
	var active []*Span[T] // oldest first; some below the top may have ended
	var source *Span[T]   // of the last span in out
	for i := 1; i < len(edges); i++ {
		r := Range{edges[i-1], edges[i]}
		for ; len(waiting) > 0 && waiting[0].From == r.From; waiting = waiting[1:] {
			at, _ := slices.BinarySearchFunc(active, waiting[0], func(a, b *Span[T]) int {
				return cmp.Or(cmp.Compare(a.Stamp.last, b.Stamp.last), cmp.Compare(a.Stamp.first, b.Stamp.first))
			})
			active = slices.Insert(active, at, waiting[0])
		}
		for len(active) > 0 && !active[len(active)-1].overlaps(r) {
			active = active[:len(active)-1]
		}
		if len(active) == 0 {
			continue
		}
		top := active[len(active)-1]
		hole := top.Hole || when.disputed(active, r)
		if last := len(out) - 1; top == source && out[last].Hole == hole {
			out[last].To = r.To
			continue
		}
		s := *top
		s.Range, s.Hole, source = r, hole, top
		out = append(out, s)
	}
	for i := range out {
		if s := &out[i]; s.Hole {
			s.Items = nil
		} else {
			s.Items = when.within(s.Items, s.Range)
		}
	}
	return out
}

// disputed reports whether the newest of active, being joined from several
// answers, may be older in r than another that has other items there.
func (when Timing[T]) disputed(active []*Span[T], r Range) bool {
	top := active[len(active)-1]
	for _, s := range slices.Backward(active[:len(active)-1]) {
		if s.Stamp.last <= top.Stamp.first {
			break
		}
		if !s.overlaps(r) {
			continue
		}
		ours, theirs := when.within(top.Items, r), when.within(s.Items, r)
		if s.Hole || !slices.EqualFunc(ours, theirs, func(a, b T) bool { return reflect.DeepEqual(a, b) }) {
			return true
		}
	}
	return false
}

// void applies a delete with stamp floor to spans.
func void[T any](spans []Span[T], floor cell.Stamp) []Span[T] {
	spans = slices.DeleteFunc(spans, func(s Span[T]) bool { return s.Stamp.last <= floor })
	for i := range spans {
		if s := &spans[i]; s.Stamp.first <= floor {
			s.Hole, s.Items = true, nil
		}
	}
	return spans
}

// knownOrder returns the order of the newest span that shows one.
func knownOrder[T any](spans []Span[T]) (order Order) {
	var newest cell.Stamp
	for _, s := range spans {
		if s.Order != Unknown && s.Stamp.last > newest {
			order, newest = s.Order, s.Stamp.last
		}
	}
	return order
}

const (
	// fewSpans is how many a page holds before neighbours are joined.
	fewSpans = 8
	// joinWithin is how far apart in time answers may always be joined.
	joinWithin = 10 * time.Second
)

// join merges neighbours, since a sliding window leaves a sliver behind at each
// call. A joined span reports the age of its oldest part, so only those within a
// quarter of their age are joined, which leaves logarithmically many.
func join[T any](spans []Span[T], now cell.Time) []Span[T] {
	if len(spans) <= fewSpans {
		return spans
	}
	out := []Span[T]{spans[0]}
	out[0].Items = slices.Clip(out[0].Items)
	for _, s := range spans[1:] {
		last := &out[len(out)-1]
		at := last.At.join(s.At)
		apart := at.last.Sub(at.first) > max(joinWithin, now.Sub(at.last)/4)
		if last.To != s.From || last.Hole != s.Hole || apart {
			s.Items = slices.Clip(s.Items)
			out = append(out, s)
			continue
		}
		last.To, last.At, last.Stamp = s.To, at, last.Stamp.join(s.Stamp)
		last.Items = append(last.Items, s.Items...)
	}
	return out
}
