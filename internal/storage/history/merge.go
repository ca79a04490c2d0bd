package history

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lastgood/lastgood/internal/storage"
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
)

// Merge folds queued answers into the stored pages of a. It may be repeated.
func (b *Index[T]) Merge(ctx context.Context, a *storage.Address, records []storage.Record) error {
	spans := b.queued(records)
	fresh := b.When.overlay(spans)
	if order := knownOrder(spans); order != Unknown {
		for i := range fresh {
			fresh[i].Order = order
		}
	}
	for len(fresh) > 0 {
		n := 1
		for n < len(fresh) && fresh[n].From == fresh[n-1].To {
			n++
		}
		err := b.mergeRun(ctx, a, fresh[:n])
		if errors.Is(err, storage.ErrFloorRose) {
			continue
		}
		if err != nil {
			return err
		}
		fresh = fresh[n:]
	}
	return nil
}

// mergeRun merges spans that have no gap between them.
func (b *Index[T]) mergeRun(ctx context.Context, a *storage.Address, run []Span[T]) error {
	roots, leaves, floor, err := b.survey(ctx, a, run)
	if err != nil {
		return err
	}
	now := int64(b.Table.Now())
	expired := now - b.Table.Retention.Microseconds()
	live := func(spans []Span[T]) []Span[T] {
		return slices.DeleteFunc(void(spans, floor), func(s Span[T]) bool {
			// An answer from the future would beat every real one until then.
			return s.Stamp.last <= expired || storage.InFuture(s.At.first, now)
		})
	}

	spans := slices.Clone(run)
	var replaced, foreign []leaf[T]
	for _, l := range leaves {
		if b.mergeable(l) {
			spans, replaced = append(spans, l.spans...), append(replaced, l)
		} else {
			foreign = append(foreign, l)
		}
	}
	order := knownOrder(spans)
	spans = b.When.overlay(live(spans))
	for i := range spans {
		spans[i].Order = order
	}

	var pages []storage.NewPage
	for _, root := range roots {
		err := b.cut(root, b.When.slice(spans, root.extent()), now, func(n node, packed []byte, page storage.NewPage) {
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
		if !slices.ContainsFunc(live(slices.Clone(l.spans)), func(s Span[T]) bool { return !b.outdated(s, spans) }) {
			replaced = append(replaced, l)
		}
	}
	old := make([]storage.Page, len(replaced))
	for i, l := range replaced {
		old[i] = l.Page
	}
	return b.Table.ReplacePages(ctx, a, floor, pages, old)
}

// mergeable includes our own rows whatever they hold, since we may overwrite them.
func (b *Index[T]) mergeable(l leaf[T]) bool { return l.Rewritable || b.Table.Owns(l.Page) }

// outdated reports whether newer covers all of s with later answers.
func (b *Index[T]) outdated(s Span[T], newer []Span[T]) bool {
	reach := s.From
	for _, n := range b.When.slice(newer, s.Range) {
		if n.From != reach || n.Stamp.first <= s.Stamp.last {
			return false
		}
		reach = n.To
	}
	return reach == s.To
}

// survey chooses the nodes whose contents a merge of run will cut again, and
// reads every page in them.
func (b *Index[T]) survey(ctx context.Context, a *storage.Address, run []Span[T]) (roots []node, leaves []leaf[T], floor int64, err error) {
	r := Range{run[0].From, run[len(run)-1].To}
	level := minLevel
	for level < rootLevel && length(level+1) <= r.To.sec-r.From.sec {
		level++
	}
	for {
		roots = r.nodes(level)
		var pages storage.Pages
		leaves, pages, err = b.read(ctx, a, Range{roots[0].extent().From, roots[len(roots)-1].extent().To})
		if err != nil {
			return nil, nil, 0, err
		}
		coarsest, items := level, countItems(run)
		for _, l := range leaves {
			if items += countItems(l.spans); b.mergeable(l) {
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

// cut emits the spans of n as one page, or else as those of its children.
func (b *Index[T]) cut(n node, spans []Span[T], now int64, emit func(n node, packed []byte, page storage.NewPage)) error {
	if len(spans) == 0 {
		return nil
	}
	items, smallest := countItems(spans), n.level == minLevel
	if items <= pageItems || smallest {
		joined := join(spans, now)
		page := pack(joined)
		encoded, err := b.Codec.Append(nil, page)
		if err != nil && smallest {
			return err
		}
		if err == nil && (smallest || len(joined) <= pageSpans && (len(encoded) <= pageBytes || items == 1)) {
			r := storage.Record{Value: string(encoded)}
			for _, s := range joined {
				r.Stamp, r.At = max(r.Stamp, s.Stamp.last), max(r.At, storage.Time(s.At.last))
			}
			emit(n, page.Spans, storage.NewPage{Name: n.name(), Record: r})
			return nil
		}
	}
	for _, child := range n.extent().nodes(n.level - 1) {
		if err := b.cut(child, b.When.slice(spans, child.extent()), now, emit); err != nil {
			return err
		}
	}
	return nil
}
