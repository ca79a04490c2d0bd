package traces

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
)

// role says why a span was kept. Within a trace, the first span in this order
// names the request.
type role uint8

const (
	roleRoot  role = iota // it has no parent
	roleEntry             // a server or consumer span, standing in for a root that is not in the files
	roleCall
)

// outcome is a call's origin, with "none" split by whether the caller gave up.
type outcome uint8

const (
	fromBackend outcome = iota
	fromFallback
	unanswered
	canceled
)

// The tables below give the values of lastgood.reason and lastgood.tier their
// codes. The last stands for values that a later release may add.
var (
	outcomes = [...]string{"backend", "fallback", "unanswered", "canceled"}
	tiers    = [...]string{"", "memory", "store", "other"}
	reasons  = [...]string{
		"", "outage", "timeout", "throttled", "open", "slow", "shed", "false_success", "false_not_found",
		"reversed", "gone", "rejected", "canceled", "other",
	}
)

func codeOf(table []string, value []byte) uint8 {
	for i, s := range table {
		if s == string(value) {
			return uint8(i)
		}
	}
	return uint8(len(table) - 1)
}

type traceID struct{ hi, lo uint64 }

func (t traceID) String() string { return fmt.Sprintf("%016x%016x", t.hi, t.lo) }

func (t traceID) compare(u traceID) int {
	if t.hi != u.hi {
		return cmp.Compare(t.hi, u.hi)
	}
	return cmp.Compare(t.lo, u.lo)
}

// record is what is kept of a span. It holds no pointer, so that millions cost
// the garbage collector nothing.
type record struct {
	trace           traceID
	span            uint64
	start, duration int64   // nanoseconds
	age             float64 // seconds; NaN when the span gives none
	name            uint32  // in Analysis.methods for a call, otherwise in Analysis.operations
	role            role
	outcome         outcome
	reason, tier    uint8
}

// failed reports whether the call shows the backend to be unavailable.
func (r *record) failed() bool {
	switch reason := reasons[r.reason]; r.outcome {
	case fromFallback:
		return reason != "reversed"
	case fromBackend: // with nothing stored, the caller may be handed a disguised outage as it came
		return reason == "false_success" || reason == "false_not_found"
	}
	return r.outcome == unanswered
}

// byTrace puts first the span that names the request, then the calls of each
// method together. Copies of a span end up side by side.
func byTrace(a, b record) int {
	if c := a.trace.compare(b.trace); c != 0 {
		return c
	}
	if a.role == roleCall && b.role == roleCall {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.span, b.span))
	}
	return cmp.Or(cmp.Compare(a.role, b.role), cmp.Compare(a.start, b.start), cmp.Compare(a.span, b.span))
}

func byTime(a, b record) int {
	if a.start != b.start {
		return cmp.Compare(a.start, b.start)
	}
	return cmp.Or(a.trace.compare(b.trace), cmp.Compare(a.span, b.span))
}

const recordBytes = 56

func (r *record) append(b []byte) []byte {
	for _, v := range [...]uint64{r.trace.hi, r.trace.lo, r.span, uint64(r.start), uint64(r.duration), math.Float64bits(r.age)} {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return append(binary.LittleEndian.AppendUint32(b, r.name), byte(r.role), byte(r.outcome), r.reason, r.tier)
}

func decodeRecord(b []byte) record {
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
	return record{
		trace: traceID{word(0), word(1)}, span: word(2),
		start: int64(word(3)), duration: int64(word(4)), age: math.Float64frombits(word(5)),
		name: binary.LittleEndian.Uint32(b[48:]),
		role: role(b[52]), outcome: outcome(b[53]), reason: b[54], tier: b[55],
	}
}
