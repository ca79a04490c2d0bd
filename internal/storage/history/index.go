package history

import (
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/readiness"
	"github.com/lastgood/lastgood/store"
)

// Table is what an [Index] needs of storage.Table, which documents these methods.
type Table interface {
	Now() cell.Time
	ExpiredUpTo(now cell.Time) cell.Stamp
	Objection(p cell.Period, now cell.Time) (reason string, cause error)
	Unusable(reason string, cause error)

	Append(a *cell.Address, r cell.Record, c *cell.Change, outdates bool)
	QueueDeleteResource(a *cell.Address, c *cell.Change)
	ReadPages(ctx context.Context, a *cell.Address, ranges []store.Range) (cell.Pages, error)
	ReplacePages(ctx context.Context, a *cell.Address, floor cell.Stamp, pages []cell.NewPage, replaced []cell.Page) error

	RunRead(ctx context.Context, beforeBackend bool, read func(context.Context) error) bool
	RunSample(s *readiness.Sample, parts map[string]string, a *cell.Address, read readiness.Check)
}

// An Index is the history of every key of one method.
type Index[T any] struct {
	Table  Table
	Codec  *codec.Codec[Page[T]]
	Decode func(*cell.Record, *Page[T]) bool
	When   Timing[T]
	// Order is assumed until the backend's answers show one.
	Order Order
}

// ErrInvalid wraps the reason why an answer's items cannot be placed in time.
var ErrInvalid = errors.New("the answer does not fit its range")

// Save queues the backend's answer for r. One that it cannot save is an error,
// and still hides the older answers there.
func (x *Index[T]) Save(a *cell.Address, r Range, items []T, truncated bool, c *cell.Change) error {
	if r.Empty() {
		return nil
	}
	order, err := x.When.inspect(items, r)
	if err != nil {
		x.Outdate(a, r, c)
		return errors.Join(ErrInvalid, err)
	}
	s := spanOf[T](r, c.Stamp, c.At)
	s.Items, s.Order = items, order
	if order == Descending {
		s.Items = x.When.reverse(items)
	}
	if truncated {
		s = x.completed(s)
	}
	if s.Empty() {
		return nil
	}
	err = x.queue(a, s, c)
	if err != nil {
		x.Outdate(a, s.Range, c)
	}
	return err
}

// Outdate makes r a miss, and leaves the rest of the key's history as it is. If
// the queue has no room for that, it deletes the whole history.
func (x *Index[T]) Outdate(a *cell.Address, r Range, c *cell.Change) {
	if r.Empty() {
		return
	}
	s := spanOf[T](r, c.Stamp, c.At)
	s.Hole = true
	if x.queue(a, s, c) != nil {
		x.Table.QueueDeleteResource(a, c)
	}
}

func (x *Index[T]) queue(a *cell.Address, s Span[T], c *cell.Change) error {
	encoded, err := x.Codec.Append(nil, pack([]Span[T]{s}))
	if err != nil {
		return err
	}
	o := &outline{Range: s.Range, order: s.Order, hole: s.Hole}
	if n := len(s.Items); n > 0 {
		o.items = Range{At(x.When(s.Items[0])), At(x.When(s.Items[n-1]).Add(time.Nanosecond))}
	}
	x.Table.Append(a, cell.Record{Value: string(encoded), Stamp: c.Stamp, At: c.At, Outline: o}, c, s.Hole)
	return nil
}

// completed returns the part of a truncated answer that is whole. More items may
// share the time of its last one, so that time is left out.
func (x *Index[T]) completed(s Span[T]) Span[T] {
	r := s.Range
	switch s.Order {
	case Ascending:
		r.To = At(x.When(s.Items[len(s.Items)-1]))
	case Descending:
		r.From = At(x.When(s.Items[0]).Add(time.Nanosecond))
	default:
		return Span[T]{}
	}
	return x.When.clip(s, r)
}

// spans decodes a record, or counts it as unusable.
func (x *Index[T]) spans(r *cell.Record) ([]Span[T], bool) {
	var page Page[T]
	if !x.Decode(r, &page) {
		return nil, false
	}
	spans, err := x.When.unpack(page)
	if err != nil {
		x.Table.Unusable(cell.MissCorrupt, err)
	}
	return spans, err == nil
}

// A leaf is a stored page, decoded.
type leaf[T any] struct {
	cell.Page
	node  node
	spans []Span[T]
}

// read returns the pages that r touches. One that cannot be decoded is a hole,
// since it may have replaced what older pages still hold.
func (x *Index[T]) read(ctx context.Context, a *cell.Address, r Range) (leaves []leaf[T], pages cell.Pages, err error) {
	pages, err = x.Table.ReadPages(ctx, a, r.rows())
	for _, p := range pages.Stored {
		n, ok := parseNode(p.Name)
		if !ok || !n.extent().overlaps(r) {
			continue
		}
		l, decoded := leaf[T]{Page: p, node: n}, false
		if p.Readable {
			l.spans, decoded = x.spans(&p.Record)
		}
		if !decoded {
			hole := spanOf[T](n.extent(), p.Stamp, p.Stamp.Time())
			hole.Hole = true
			l.spans, l.Rewritable = []Span[T]{hole}, false
		}
		leaves = append(leaves, l)
	}
	return leaves, pages, err
}
