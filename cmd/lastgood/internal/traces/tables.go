package traces

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxRows keeps a table readable. The JSON has the rest.
	maxRows = 10
)

// table is what the terminal and the page both show, so that they say the same.
type table struct {
	Title string
	Head  []string
	Rows  [][]string
	Note  string
}

func (t *table) row(cells ...string) { t.Rows = append(t.Rows, cells) }

func (t *table) cut() {
	if more := len(t.Rows) - maxRows; more > 0 {
		t.Rows, t.Note = t.Rows[:maxRows], fmt.Sprintf("and %d more, which --json lists", more)
	}
}

// Title names the operation, and says when it is not the trace's true root.
func (r Root) Title() string {
	if r.RootMissing {
		return r.Operation + " (root span missing)"
	}
	return r.Operation
}

// Title names the method and its service.
func (m Method) Title() string {
	if m.Service == "" {
		return m.Name
	}
	return m.Name + " in " + m.Service
}

func (r *Report) headline() string {
	return fmt.Sprintf("%d calls among %d spans, %s to %s UTC", r.Calls, r.Spans, r.From.Format(time.DateTime), r.To.Format(time.DateTime))
}

func (r *Report) overview() table {
	t := table{Head: []string{"method", "service", "calls", "backend", "fallback", "unanswered", "oldest answer", "outages"}}
	for _, m := range r.Methods {
		oldest := "-"
		if m.Age != nil {
			oldest = seconds(m.Age.Max)
		}
		t.row(m.Name, m.Service, count(m.Calls), share(m.Backend, m.Calls), share(m.Fallback, m.Calls),
			share(m.Unanswered, m.Calls), oldest, count(m.OutageCount))
	}
	return t
}

// tables returns those of a method's tables that have rows.
func (m Method) tables() []table {
	stale, missed := m.requestTables()
	return slices.DeleteFunc([]table{m.originTable(), m.ageTable(), m.outageTable(), stale, missed},
		func(t table) bool { return len(t.Rows) == 0 })
}

func (m Method) originTable() table {
	t := table{Title: "Origin and latency", Head: []string{"origin", "calls", "p50", "p95", "p99", "max", "why"}}
	for o, n := range m.byOutcome() {
		if name := outcomes[o]; *n > 0 {
			l := m.Latency[name]
			t.row(name, share(*n, m.Calls), seconds(l.P50), seconds(l.P95), seconds(l.P99), seconds(l.Max), breakdown(m.Reasons[name]))
		}
	}
	return t
}

func (m Method) ageTable() table {
	t := table{Title: "Age of the stored answers", Head: []string{"min", "p50", "p95", "p99", "max", "tier"}}
	if a := m.Age; a != nil {
		t.row(seconds(a.Min), seconds(a.P50), seconds(a.P95), seconds(a.P99), seconds(a.Max), breakdown(m.Tiers))
	}
	return t
}

func (m Method) outageTable() table {
	t := table{Title: "Outages", Head: []string{"began", "ended", "lasted", "fallback", "unanswered", "backend", "why"}}
	var largest []Outage
	for _, o := range m.Outages {
		largest = keepFirst(largest, o, maxRows, largestFirst)
	}
	slices.SortFunc(largest, earliestFirst)
	for _, o := range largest {
		ended, lasted := "not in these traces", seconds(o.LastFailure.Sub(o.Began).Seconds())+" or more"
		if o.Ended != nil {
			ended, lasted = stamp(*o.Ended), seconds(o.Ended.Sub(o.Began).Seconds())
		} else if o.LastFailure.Equal(o.Began) {
			lasted = "-"
		}
		t.row(stamp(o.Began), ended, lasted, count(o.Fallback), count(o.Unanswered), count(o.Backend), breakdown(o.Reasons))
	}
	if more := m.OutageCount - int64(len(largest)); more > 0 {
		t.Note = fmt.Sprintf("and %d smaller ones; a longer --gap joins those that are close together", more)
	}
	return t
}

func (m Method) requestTables() (stale, missed table) {
	stale = table{Title: "Requests given stale data", Head: []string{"root operation", "service", "requests", "oldest answer", "example trace"}}
	missed = table{Title: "Requests left unanswered", Head: []string{"root operation", "service", "requests", "first at", "example trace"}}
	for _, r := range m.Roots {
		if r.Stale > 0 {
			e, age := r.StaleExamples[0], "-"
			if e.AgeSeconds != nil {
				age = seconds(*e.AgeSeconds)
			}
			stale.row(r.Title(), r.Service, fmt.Sprintf("%d of %d", r.Stale, r.Requests), age, e.TraceID)
		}
		if r.Unanswered > 0 {
			e := r.UnansweredExamples[0]
			missed.row(r.Title(), r.Service, fmt.Sprintf("%d of %d", r.Unanswered, r.Requests), stamp(e.Time), e.TraceID)
		}
	}
	stale.cut()
	missed.cut()
	return stale, missed
}

func count(n int64) string { return strconv.FormatInt(n, 10) }

// share never rounds "some" to 0% or "nearly all" to 100%.
func share(n, of int64) string {
	switch percent := 100 * float64(n) / float64(of); {
	case n == 0:
		return "0"
	case percent < 0.1:
		return count(n) + " (<0.1%)"
	case percent > 99.9 && n < of:
		return count(n) + " (>99.9%)"
	default:
		return fmt.Sprintf("%d (%.1f%%)", n, percent)
	}
}

func breakdown(counts map[string]int64) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	for i, name := range names {
		names[i] = name + " " + count(counts[name])
	}
	return strings.Join(names, ", ")
}

func stamp(t time.Time) string { return t.Format("2006-01-02 15:04:05.000") }

// seconds writes a length of time in its largest unit, to about three digits.
func seconds(s float64) string {
	size, name := time.Microsecond, "µs"
	for _, u := range []struct {
		size time.Duration
		name string
	}{{time.Millisecond, "ms"}, {time.Second, "s"}, {time.Minute, "min"}, {time.Hour, "h"}, {day, "d"}} {
		if s >= u.size.Seconds() {
			size, name = u.size, u.name
		}
	}
	v := s / size.Seconds()
	if v >= 100 {
		return fmt.Sprintf("%.0f %s", v, name)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", v), ".0") + " " + name
}
