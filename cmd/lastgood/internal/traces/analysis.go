package traces

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultGap is the default of [Options.Gap].
const DefaultGap = 30 * time.Second

// These limits bound memory, whatever the size of the input.
const (
	maxMethods    = 1000
	maxOperations = 50_000 // distinct root operations, and pairs of a method and one
	maxOutages    = 100    // listed for each method
	maxExamples   = 3
	sortBatch     = 1 << 18
)

// Options adjusts an [Analysis]. Nil means the defaults.
type Options struct {
	// Gap keeps a flapping backend from showing as many outages: failures no
	// further apart than this are one outage, even if the backend answered in
	// between. Zero means DefaultGap.
	Gap time.Duration
}

// Analysis gathers spans with Read, and sums them up with Report. It is not
// safe for concurrent use.
type Analysis struct {
	gap                 time.Duration
	byTrace             sorter
	methods, operations labels
	first, last         int64 // the starts of the earliest and latest call
	spans, malformed    int64
	ageless             int64
	warnings            []string
}

// New returns an empty analysis. Close it to release its temporary file.
func New(opts *Options) *Analysis {
	a := &Analysis{gap: DefaultGap, byTrace: sorter{compare: byTrace, limit: sortBatch}}
	if opts != nil && opts.Gap > 0 {
		a.gap = opts.Gap
	}
	return a
}

// Close releases the temporary file, if one was needed.
func (a *Analysis) Close() { a.byTrace.close() }

// label names a method or an operation within its service.
type label struct{ service, name string }

// labels numbers labels in the order in which they are met.
type labels struct {
	index map[label]uint32
	list  []label
}

// noLabel is the number of every label past a table's limit.
const noLabel = ^uint32(0)

func (l *labels) number(of label, limit int) uint32 {
	n, ok := l.index[of]
	if ok {
		return n
	}
	if len(l.list) >= limit {
		return noLabel
	}
	if l.index == nil {
		l.index = map[label]uint32{}
	}
	n = uint32(len(l.list))
	l.index[of], l.list = n, append(l.list, of)
	return n
}

func (a *Analysis) add(r record, name label) error {
	if r.role != roleCall {
		r.name = a.operations.number(name, maxOperations)
	} else {
		if r.name = a.methods.number(name, maxMethods); r.name == noLabel {
			return fmt.Errorf("more than %d methods; read fewer services at a time", maxMethods)
		}
		a.first, a.last = min(cmp.Or(a.first, r.start), r.start), max(a.last, r.start)
	}
	a.byTrace.add(r)
	return nil
}

// Report sums up everything read. It can be called once. Input with none of
// lastgood's calls is an error.
func (a *Analysis) Report() (*Report, error) {
	if a.malformed > 0 {
		a.warn("%d spans with lastgood.origin are left out, for an unknown origin or for lack of lastgood.method, a trace id or a start time", a.malformed)
	}
	if a.ageless > 0 {
		a.warn("%d fallbacks have no number in lastgood.age, and are left out of the ages", a.ageless)
	}
	if len(a.methods.list) == 0 {
		cause := "the input holds no spans"
		if a.spans > 0 {
			cause = fmt.Sprintf("none of the %d spans is a lastgood call (one with the attribute lastgood.origin); "+
				"put the observer from otel.New in middleware.Options.Observer, and include that service's traces", a.spans)
		}
		return nil, errors.New(strings.Join(append(a.warnings, cause), "; "))
	}

	grid := newGrid(a.first, a.last)
	tallies := make([]*tally, len(a.methods.list))
	for i, name := range a.methods.list {
		tallies[i] = newTally(name, grid, a.gap)
	}
	calls := sorter{compare: byTime, limit: a.byTrace.limit}
	defer calls.close()
	join := &join{operations: a.operations.list, groups: map[groupKey]*group{}, onCall: calls.add}
	if err := a.byTrace.drain(join.visit); err != nil {
		return nil, err
	}
	join.endRequest()
	if err := calls.drain(func(r record) { tallies[r.name].visit(r) }); err != nil {
		return nil, err
	}
	if join.duplicates > 0 {
		a.warn("%d repeated copies of calls are left out", join.duplicates)
	}
	if join.overflowed {
		a.warn("there are more than %d root operations, and the rest are listed as %q; span names should not hold ids", maxOperations, otherOperations)
	}

	report := &Report{
		Spans: a.spans, From: instant(a.first), To: instant(a.last),
		StepSeconds: time.Duration(grid.step).Seconds(), Warnings: a.warnings,
	}
	roots := join.roots(len(tallies))
	for i, t := range tallies {
		m := t.finish()
		m.Roots = roots[i]
		report.Methods = append(report.Methods, m)
		report.merge(m.Counts)
	}
	slices.SortFunc(report.Methods, func(a, b Method) int {
		return cmp.Or(cmp.Compare(b.Fallback+b.Unanswered, a.Fallback+a.Unanswered),
			cmp.Compare(a.Service, b.Service), cmp.Compare(a.Name, b.Name))
	})
	return report, nil
}

func (a *Analysis) warn(format string, args ...any) {
	a.warnings = append(a.warnings, fmt.Sprintf(format, args...))
}

func instant(unixNano int64) time.Time { return time.Unix(0, unixNano).UTC() }
