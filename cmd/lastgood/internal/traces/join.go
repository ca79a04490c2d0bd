package traces

import (
	"cmp"
	"slices"
)

const (
	otherOperations  = "(other operations)"
	unknownOperation = "(unknown)"
)

// join visits records in the order of byTrace, and counts for each method the
// requests of each root operation. A request is a trace: it counts once,
// however many calls it made.
type join struct {
	operations []label
	onCall     func(record)
	groups     map[groupKey]*group
	duplicates int64
	overflowed bool

	head, prev record // the first record of this trace, and the latest call
	// The calls of one method in this trace: whether there are any, the oldest
	// answer, and the first to go unanswered.
	open            bool
	stalest, missed *record
	kept            [2]record
}

type groupKey struct {
	method, operation uint32
	head              role
}

type group struct {
	requests, stale, unanswered int64
	stalest, missed             []record
}

func (j *join) visit(r record) {
	if r.trace != j.head.trace {
		j.endRequest()
		j.head = r
	}
	if r.role != roleCall {
		return
	}
	if j.open && r.name != j.prev.name {
		j.endRequest()
	}
	if j.open && r.span == j.prev.span {
		j.duplicates++
		return
	}
	j.open, j.prev = true, r
	switch {
	case r.outcome == fromFallback && (j.stalest == nil || oldestFirst(r, *j.stalest) < 0):
		j.kept[0], j.stalest = r, &j.kept[0]
	case r.outcome == unanswered && (j.missed == nil || byTime(r, *j.missed) < 0):
		j.kept[1], j.missed = r, &j.kept[1]
	}
	j.onCall(r)
}

// oldestFirst orders answers by falling age, those of unknown age last.
func oldestFirst(a, b record) int { return cmp.Or(cmp.Compare(b.age, a.age), byTime(a, b)) }

func (j *join) endRequest() {
	if !j.open {
		return
	}
	key := groupKey{j.prev.name, j.head.name, j.head.role}
	if key.head == roleCall {
		key.operation = 0
	} else if key.operation == noLabel || j.groups[key] == nil && len(j.groups) >= maxOperations {
		key.operation, key.head, j.overflowed = noLabel, roleRoot, true
	}
	g := j.groups[key]
	if g == nil {
		g = &group{}
		j.groups[key] = g
	}
	g.requests++
	if j.stalest != nil {
		g.stale++
		g.stalest = keepFirst(g.stalest, *j.stalest, maxExamples, oldestFirst)
	}
	if j.missed != nil {
		g.unanswered++
		g.missed = keepFirst(g.missed, *j.missed, maxExamples, byTime)
	}
	j.open, j.stalest, j.missed = false, nil, nil
}

// keepFirst adds v to a sorted list, and cuts the list to limit.
func keepFirst[T any](list []T, v T, limit int, compare func(a, b T) int) []T {
	i, _ := slices.BinarySearchFunc(list, v, compare)
	if i >= limit {
		return list
	}
	return slices.Insert(list[:min(len(list), limit-1)], i, v)
}

// roots lists, for each method, the operations that did not always get the backend's answer.
func (j *join) roots(methods int) [][]Root {
	all := make([][]Root, methods)
	for key, g := range j.groups {
		if g.stale+g.unanswered == 0 {
			continue
		}
		name := label{name: otherOperations}
		if key.head == roleCall {
			name.name = unknownOperation
		} else if key.operation != noLabel {
			name = j.operations[key.operation]
		}
		all[key.method] = append(all[key.method], Root{
			Service: name.service, Operation: name.name, RootMissing: key.head != roleRoot,
			Requests: g.requests, Stale: g.stale, Unanswered: g.unanswered,
			StaleExamples: examples(g.stalest), UnansweredExamples: examples(g.missed),
		})
	}
	for _, roots := range all {
		slices.SortFunc(roots, func(a, b Root) int {
			return cmp.Or(cmp.Compare(b.Stale+b.Unanswered, a.Stale+a.Unanswered),
				cmp.Compare(a.Service, b.Service), cmp.Compare(a.Title(), b.Title()))
		})
	}
	return all
}

func examples(calls []record) (list []Example) {
	for _, r := range calls {
		e := Example{TraceID: r.trace.String(), Time: instant(r.start), Reason: reasons[r.reason]}
		if r.age >= 0 {
			e.AgeSeconds = new(r.age)
		}
		list = append(list, e)
	}
	return list
}
