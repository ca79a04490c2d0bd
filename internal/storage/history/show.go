package history

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/internal/storage/cell"
)

// A ShownRange is the items that one answer gave for a range. Times are text,
// since those of "all time" are beyond what a time.Time can put in JSON.
type ShownRange struct {
	From       string            `json:"from"`
	To         string            `json:"to"`
	AnsweredAt string            `json:"answered_at"`
	Withdrawn  string            `json:"withdrawn,omitempty"`
	Items      []json.RawMessage `json:"items"`
}

// Show returns the ranges in the pages of one key, in order, and the time of the
// oldest answer among them. If a page cannot be read, it says why.
func Show(pages []storage.UserCell) (ranges []ShownRange, oldest cell.Time, unreadable string) {
	type shownSpan struct {
		Span[json.RawMessage]
		withdrawn string
	}
	var spans []shownSpan
	oldest = pages[0].Period.Oldest
	for _, p := range pages {
		decoded, err := decodeShown(p.Value)
		if err != nil {
			unreadable = cmp.Or(p.Unreadable, cell.MissCorrupt)
		}
		oldest = min(oldest, p.Period.Oldest)
		for _, s := range slices.DeleteFunc(decoded, func(s Span[json.RawMessage]) bool { return s.Hole }) {
			period := cell.Period{FirstStamp: s.Stamp.first, LastStamp: s.Stamp.last, Oldest: s.At.first, Newest: s.At.last}
			spans, oldest = append(spans, shownSpan{s, p.Withdrawn(period)}), min(oldest, s.At.first)
		}
	}
	slices.SortStableFunc(spans, func(a, b shownSpan) int { return a.From.compare(b.From) })

	text := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	ranges = []ShownRange{}
	for i, s := range spans {
		// A long answer was cut into pages.
		if i == 0 || spans[i-1].To != s.From || spans[i-1].Stamp != s.Stamp {
			ranges = append(ranges, ShownRange{
				From: text(s.From.Time()), AnsweredAt: text(s.At.first.Std()), Withdrawn: s.withdrawn,
				Items: []json.RawMessage{},
			})
		}
		last := &ranges[len(ranges)-1]
		last.To, last.Items = text(s.To.Time()), append(last.Items, s.Items...)
	}
	return ranges, oldest, unreadable
}

// decodeShown reads a [Page] from the JSON that its layout gives.
func decodeShown(value json.RawMessage) ([]Span[json.RawMessage], error) {
	var page struct {
		Spans struct{ Base64 []byte }
		Items []json.RawMessage
	}
	if err := json.Unmarshal(value, &page); err != nil {
		return nil, err
	}
	return splitSpans(Page[json.RawMessage]{Spans: page.Spans.Base64, Items: page.Items})
}
