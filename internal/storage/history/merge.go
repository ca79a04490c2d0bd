package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/store"
)

const (
	// A page past any of these is cut into its node's children.
	pageItems = 192
	pageSpans = 192
	pageBytes = 256 << 10

	// While a merge has fewer than quietItems in view it looks at a wider node, up
	// to quietLevel (194 days), so that small fetches do not leave a page each.
	quietItems = 16
	quietLevel = 6

	// mergeBytes of queued answers are decoded at a time.
	mergeBytes = 4 << 20
)

// Merge folds queued answers into the stored pages of a. It may be repeated.
// What the store refuses is outdated instead, and the error then says why.
func (x *Index[T]) Merge(ctx context.Context, a *cell.Address, records []cell.Record) error {
	order := queuedOrder(records)
	var refusal error
	// A few at a time, so that a long backlog is never in memory all at once.
	for pieces := newestPieces(records, node{level: rootLevel}.extent()); len(pieces) > 0; {
		n := 0
		for size := 0; n < len(pieces) && size < mergeBytes; n++ {
			size += pieces[n].bytesToDecode()
		}
		err := x.mergeSpans(ctx, a, x.decodePieces(pieces[:n]), order)
		if err != nil && !refused(err) {
			return err
		}
		pieces, refusal = pieces[n:], cmp.Or(refusal, err)
	}
	return refusal
}

// refused reports whether the store would fail in the same way again.
func refused(err error) bool {
	return errors.Is(err, store.ErrTooLarge) || errors.Is(err, store.ErrInvalid)
}

func (x *Index[T]) mergeSpans(ctx context.Context, a *cell.Address, fresh []Span[T], order Order) (refusal error) {
	slices.SortFunc(fresh, func(a, b Span[T]) int { return a.From.compare(b.From) })
	for i := range fresh {
		fresh[i].Order = order
	}
	for len(fresh) > 0 {
		n := 1
		for n < len(fresh) && fresh[n].From == fresh[n-1].To {
			n++
		}
		err := x.mergeRun(ctx, a, fresh[:n])
		if refused(err) {
			refusal, err = err, x.outdateRun(ctx, a, fresh[:n])
		}
		if errors.Is(err, cell.ErrFloorRose) {
			continue
		}
		if err != nil {
			return err
		}
		fresh = fresh[n:]
	}
	return refusal
}

// outdateRun hides the answers before a run that cannot be stored: with holes, or
// if the store refuses those too, by deleting the key's history.
func (x *Index[T]) outdateRun(ctx context.Context, a *cell.Address, run []Span[T]) error {
	var newest cell.Stamp
	for i := range run {
		run[i].Hole, run[i].Items, newest = true, nil, max(newest, run[i].Stamp.last)
	}
	if err := x.mergeRun(ctx, a, run); !refused(err) {
		return err
	}
	x.Table.QueueDeleteResource(a, &cell.Change{Stamp: newest, Now: x.Table.Now()})
	return nil
}

// mergeRun merges spans that have no gap between them.
func (x *Index[T]) mergeRun(ctx context.Context, a *cell.Address, run []Span[T]) error {
	roots, leaves, floor, err := x.survey(ctx, a, run)
	if err != nil {
		return err
	}
	now := x.Table.Now()
	expired := x.Table.ExpiredUpTo(now)
	live := func(spans []Span[T]) []Span[T] {
		return slices.DeleteFunc(void(spans, floor), func(s Span[T]) bool {
			// An answer from the future would beat every real one until then.
			return s.Stamp.last <= expired || cell.InFuture(max(s.At.first, s.Stamp.first.Time()), now)
		})
	}

	spans := slices.Clone(run)
	var replaced, foreign []leaf[T]
	for _, l := range leaves {
		if l.mergeable() {
			spans, replaced = append(spans, l.spans...), append(replaced, l)
		} else {
			foreign = append(foreign, l)
		}
	}
	order := knownOrder(spans)
	spans = x.When.overlay(live(spans))
	for i := range spans {
		spans[i].Order = order
	}

	var pages []cell.NewPage
	for _, root := range roots {
		err := x.cut(root, x.When.slice(spans, root.extent()), now, func(n node, packed []byte, page cell.NewPage) {
			same := func(l leaf[T]) bool { return l.node == n && l.Rewritable && bytes.Equal(pack(l.spans).Spans, packed) }
			if i := slices.IndexFunc(replaced, same); i >= 0 {
				replaced = slices.Delete(replaced, i, i+1)
			} else {
				pages = append(pages, page)
			}
		})
		if err != nil {
			return errors.Join(store.ErrInvalid, err)
		}
	}
	// Another release's page would lose fields if we rewrote it, so it stays until
	// all of it is outdated.
	for _, l := range foreign {
		if !slices.ContainsFunc(live(slices.Clone(l.spans)), func(s Span[T]) bool { return !x.outdated(s, spans) }) {
			replaced = append(replaced, l)
		}
	}
	old := make([]cell.Page, len(replaced))
	for i, l := range replaced {
		old[i] = l.Page
	}
	return x.Table.ReplacePages(ctx, a, floor, pages, old)
}

// mergeable includes our own rows whatever they hold, since we may overwrite them.
func (l *leaf[T]) mergeable() bool { return l.Rewritable || l.Own }

// outdated reports whether newer covers all of s with later answers.
func (x *Index[T]) outdated(s Span[T], newer []Span[T]) bool {
	reach := s.From
	for _, n := range x.When.slice(newer, s.Range) {
		if n.From != reach || n.Stamp.first <= s.Stamp.last {
			return false
		}
		reach = n.To
	}
	return reach == s.To
}

// survey chooses the nodes whose contents a merge of run will cut again, and
// reads every page in them.
func (x *Index[T]) survey(
	ctx context.Context, a *cell.Address, run []Span[T],
) (roots []node, leaves []leaf[T], floor cell.Stamp, err error) {
	r := Range{run[0].From, run[len(run)-1].To}
	level := minLevel
	for level < rootLevel && length(level+1) <= r.To.sec-r.From.sec {
		level++
	}
	for {
		roots = r.nodes(level)
		var pages cell.Pages
		leaves, pages, err = x.read(ctx, a, Range{roots[0].extent().From, roots[len(roots)-1].extent().To})
		if err != nil {
			return nil, nil, 0, err
		}
		coarsest, items := level, countItems(run)
		for _, l := range leaves {
			items += countItems(l.spans)
			if l.mergeable() {
				coarsest = max(coarsest, l.node.level)
			}
		}
		switch {
		case coarsest > level:
			level = coarsest
		case items < quietItems && level < quietLevel:
			level++
		default:
			return roots, leaves, pages.Floor, nil
		}
	}
}

func countItems[T any](spans []Span[T]) (n int) {
	for _, s := range spans {
		n += len(s.Items)
	}
	return n
}

// An emitter is given a page, its node and its packed spans.
type emitter func(n node, packed []byte, page cell.NewPage)

// cut emits the spans of n as one page, or else as those of its children.
func (x *Index[T]) cut(n node, spans []Span[T], now cell.Time, emit emitter) error {
	if len(spans) == 0 {
		return nil
	}
	items, smallest := countItems(spans), n.level == minLevel
	if items <= pageItems || smallest {
		joined := join(spans, now)
		page := pack(joined)
		encoded, err := x.Codec.Append(nil, page)
		if err != nil && smallest {
			return err
		}
		if err == nil && (smallest || len(joined) <= pageSpans && (len(encoded) <= pageBytes || items == 1)) {
			r := cell.Record{Value: string(encoded)}
			for _, s := range joined {
				r.Stamp, r.At = max(r.Stamp, s.Stamp.last), max(r.At, s.At.last)
			}
			emit(n, page.Spans, cell.NewPage{Name: n.name(), Record: r})
			return nil
		}
	}
	for _, child := range n.extent().nodes(n.level - 1) {
		if err := x.cut(child, x.When.slice(spans, child.extent()), now, emit); err != nil {
			return err
		}
	}
	return nil
}
