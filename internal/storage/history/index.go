package history

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage"
)

// An Index is the history of every key of one method.
type Index[T any] struct {
	Table  *storage.Table
	Codec  *codec.Codec[Page[T]]
	Decode func(*storage.Record, *Page[T]) bool
	When   Timing[T]
	// Order is assumed until the backend's answers show one.
	Order Order
}

// ErrInvalid wraps the reason why an answer's items cannot be placed in time.
var ErrInvalid = errors.New("the answer does not fit its range")

// Save queues the backend's answer for r. One that it cannot save is an error,
// and still hides the older answers there.
func (b *Index[T]) Save(a *storage.Address, r Range, items []T, truncated bool, c *storage.Change) error {
	if r.Empty() {
		return nil
	}
	s := Span[T]{Range: r, Stamp: bounds{int64(c.Stamp), int64(c.Stamp)}, At: bounds{int64(c.At), int64(c.At)}, Items: items}
	var err error
	if s.Order, err = b.When.inspect(items, r); err != nil {
		return errors.Join(ErrInvalid, err, b.hide(a, s, c))
	}
	if s.Order == Descending {
		s.Items = b.When.reverse(items)
	}
	if truncated {
		if s = b.completed(s); s.Empty() {
			return nil
		}
	}
	encoded, err := b.Codec.Append(nil, pack([]Span[T]{s}))
	if err != nil {
		return errors.Join(err, b.hide(a, s, c))
	}
	b.Table.Append(a, encoded, *c)
	return nil
}

// completed returns the part of a truncated answer that is whole. More items may
// share the time of its last one, so that time is left out.
func (b *Index[T]) completed(s Span[T]) Span[T] {
	r := s.Range
	switch s.Order {
	case Ascending:
		r.To = At(b.When(s.Items[len(s.Items)-1]))
	case Descending:
		r.From = At(b.When(s.Items[0]).Add(time.Nanosecond))
	default:
		return Span[T]{}
	}
	return b.When.clip(s, r)
}

func (b *Index[T]) hide(a *storage.Address, s Span[T], c *storage.Change) error {
	s.Hole, s.Items = true, nil
	encoded, err := b.Codec.Append(nil, pack([]Span[T]{s}))
	if err == nil {
		b.Table.Append(a, encoded, *c)
	}
	return err
}

// spans decodes a record, or counts it as unusable.
func (b *Index[T]) spans(r storage.Record) ([]Span[T], bool) {
	var page Page[T]
	if !b.Decode(&r, &page) {
		return nil, false
	}
	spans, err := b.When.unpack(page)
	if err != nil {
		b.Table.Unusable(storage.MissCorrupt, err)
	}
	return spans, err == nil
}

// queued decodes answers from the queue. One that fails hides everything older,
// since not even its range is known.
func (b *Index[T]) queued(records []storage.Record) (all []Span[T]) {
	for _, r := range records {
		spans, ok := b.spans(r)
		if !ok {
			spans = holeAt[T](node{level: rootLevel}, r.Stamp)
		}
		all = append(all, spans...)
	}
	return all
}

func holeAt[T any](n node, stamp int64) []Span[T] {
	return []Span[T]{{Range: n.extent(), Stamp: bounds{stamp, stamp}, At: bounds{stamp, stamp}, Hole: true}}
}

// A leaf is a stored page, decoded.
type leaf[T any] struct {
	storage.Page
	node  node
	spans []Span[T]
}

// read returns the pages that r touches. One that cannot be decoded is a hole,
// since it may have replaced what older pages still hold.
func (b *Index[T]) read(ctx context.Context, a *storage.Address, r Range) (leaves []leaf[T], pages storage.Pages, err error) {
	pages, err = b.Table.ReadPages(ctx, a, r.rows())
	for _, p := range pages.Stored {
		n, ok := parseNode(p.Name)
		if !ok || !n.extent().overlaps(r) {
			continue
		}
		l := leaf[T]{Page: p, node: n}
		if ok = p.Readable; ok {
			l.spans, ok = b.spans(p.Record)
		}
		if !ok {
			l.spans, l.Rewritable = holeAt[T](n, p.Stamp), false
		}
		leaves = append(leaves, l)
	}
	return leaves, pages, err
}

// Answer is a range as the stored answers have it.
type Answer[T any] struct {
	Items []T
	At    storage.Time // when the backend gave the oldest part
	// Reach is the range's end, or less if the answers do not run that far or were
	// given before it: what happened since is missing.
	Reach Instant
}

// present is how close to its own time an answer must end to count as "until now".
const present = time.Minute

var errNoOrder = errors.New("no stored answer has two times in it, so the backend's order is not known; set IntervalOptions.Order")

// Load answers r from the stored answers, and counts what it cannot serve. With
// beforeBackend it leaves the caller half of its time.
func (b *Index[T]) Load(ctx context.Context, a *storage.Address, r Range, beforeBackend bool) (Answer[T], bool) {
	ctx, cancel := context.WithTimeout(ctx, b.Table.ReadLimit(ctx, beforeBackend))
	defer cancel()
	answer, ok, err := b.load(ctx, a, r, math.MaxInt64, false)
	if err != nil {
		b.Table.ReadFailed(ctx, err)
	}
	return answer, ok
}

// CheckSample finishes the readiness sample of a call for r that has stamp.
func (b *Index[T]) CheckSample(s *storage.Sample, parts map[string]string, a storage.Address, r Range, stamp storage.Stamp) {
	b.Table.Probe(s, parts, nil, func(ctx context.Context) (storage.Time, bool) {
		answer, ok, _ := b.load(ctx, &a, r, int64(stamp), true)
		return answer.At, ok
	})
}

// Outdate makes r a miss, and leaves the rest of the key's history as it is.
func (b *Index[T]) Outdate(a *storage.Address, r Range, c *storage.Change) {
	if r.Empty() {
		return
	}
	s := Span[T]{Range: r, Stamp: bounds{int64(c.Stamp), int64(c.Stamp)}, At: bounds{int64(c.At), int64(c.At)}}
	if b.hide(a, s, c) != nil {
		b.Table.QueueDeleteResource(a, c)
	}
}

// load answers r from the calls that began before the stamp until. It counts
// what it cannot serve unless it is a probe.
func (b *Index[T]) load(ctx context.Context, a *storage.Address, r Range, until int64, probe bool) (answer Answer[T], ok bool, err error) {
	if r.Empty() {
		return answer, false, nil
	}
	leaves, pages, err := b.read(ctx, a, r)
	if err != nil {
		return answer, false, err
	}
	spans := b.queued(slices.DeleteFunc(pages.Queued, func(q storage.Record) bool { return q.Stamp >= until }))
	for _, l := range leaves {
		spans = append(spans, l.spans...)
	}
	spans = void(spans, pages.Floor)
	order := knownOrder(spans)
	if order == Unknown {
		order = b.Order
	}

	servable, now := b.Table.Servable, b.Table.Now()
	if probe {
		servable = b.Table.WouldServe
	}
	answer = Answer[T]{Items: []T{}, At: now, Reach: r.From}
	var last Span[T]
	known := r.To
	for _, s := range b.When.slice(b.When.overlay(spans), r) {
		// Its oldest part must be young enough, and none of it purged.
		if s.From != answer.Reach || s.Hole || !servable(s.Stamp.first, storage.Time(s.At.first), now) || !servable(s.Stamp.first, storage.Time(s.At.last), now) {
			break
		}
		answer.Items, answer.At, answer.Reach, last = append(answer.Items, s.Items...), min(answer.At, storage.Time(s.At.first)), s.To, s
		// A second's slack, for a caller whose "now" is a little ahead of ours.
		if given := time.UnixMicro(s.At.last); At(given.Add(time.Second)).before(s.To) && At(given).before(known) {
			known = At(given)
		}
	}
	if answer.Reach != r.To && (last.Empty() || last.To.before(At(time.UnixMicro(last.At.last).Add(-present)))) {
		return Answer[T]{}, false, nil
	}

	if known.before(answer.Reach) {
		answer.Reach = known
	}

	switch n := len(answer.Items); {
	case order == Descending:
		answer.Items = b.When.reverse(answer.Items)
	case order == Unknown && n > 1 && !b.When(answer.Items[0]).Equal(b.When(answer.Items[n-1])):
		if !probe {
			b.Table.Unusable(storage.MissUnknownOrder, errNoOrder)
		}
		return Answer[T]{}, false, nil
	}
	return answer, true, nil
}
