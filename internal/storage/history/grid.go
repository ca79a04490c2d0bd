package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"github.com/lastgood/lastgood/store"
)

// The grid is part of the stored format: see docs/format.md. A node of level n
// is 16^n seconds long, and the root reaches 17,000 years either side of 1970.
const (
	levelBits = 4
	minLevel  = 1
	rootLevel = 10
	gridEnd   = 1 << (levelBits * rootLevel)
	nameBytes = 6

	// sparseLevel and those above it have so few nodes that they are read whole.
	sparseLevel = 8
)

// An Instant is a time on the grid. int64 nanoseconds could not hold "all time".
type Instant struct {
	sec  int64
	nsec int32
}

// At returns the instant of t, or the nearest end of the grid.
func At(t time.Time) Instant {
	switch sec := t.Unix(); {
	case sec < -gridEnd/2:
		return Instant{}
	case sec >= gridEnd/2:
		return Instant{sec: gridEnd}
	default:
		return Instant{sec + gridEnd/2, int32(t.Nanosecond())}
	}
}

// Time is the inverse of [At].
func (a Instant) Time() time.Time { return time.Unix(a.sec-gridEnd/2, int64(a.nsec)) }

func (a Instant) compare(b Instant) int {
	return cmp.Or(cmp.Compare(a.sec, b.sec), cmp.Compare(a.nsec, b.nsec))
}

func (a Instant) before(b Instant) bool { return a.compare(b) < 0 }

// Range is the instants from From up to, but not including, To.
type Range struct{ From, To Instant }

// Empty reports whether r holds no instant.
func (r Range) Empty() bool { return !r.From.before(r.To) }

func (r Range) intersect(o Range) Range {
	if r.From.before(o.From) {
		r.From = o.From
	}
	if o.To.before(r.To) {
		r.To = o.To
	}
	return r
}

func (r Range) overlaps(o Range) bool { return !r.intersect(o).Empty() }

// lastSecond is the last whole second that r touches.
func (r Range) lastSecond() int64 {
	if r.To.nsec == 0 {
		return r.To.sec - 1
	}
	return r.To.sec
}

type node struct {
	level int
	start int64
}

func nodeAt(level int, sec int64) node { return node{level, sec &^ (length(level) - 1)} }

func length(level int) int64 { return 1 << (levelBits * level) }

func (n node) extent() Range {
	return Range{Instant{sec: n.start}, Instant{sec: n.start + length(n.level)}}
}

// nodes returns those of a level that r touches.
func (r Range) nodes(level int) (nodes []node) {
	for n := nodeAt(level, r.From.sec); n.start <= r.lastSecond(); n.start += length(level) {
		nodes = append(nodes, n)
	}
	return nodes
}

// name sorts by level, coarsest first, and then by start.
func (n node) name() []byte {
	packed := uint64(rootLevel-n.level)<<(levelBits*rootLevel) | uint64(n.start)
	return binary.BigEndian.AppendUint64(nil, packed)[8-nameBytes:]
}

func parseNode(name []byte) (n node, ok bool) {
	if len(name) != nameBytes {
		return n, false
	}
	packed := binary.BigEndian.Uint64(append([]byte{0, 0}, name...))
	n = node{rootLevel - int(name[0]), int64(packed % gridEnd)}
	return n, n.level >= minLevel && n == nodeAt(n.level, n.start)
}

// rows returns the names of every node that r touches.
func (r Range) rows() []store.Range {
	rows := []store.Range{{To: node{level: sparseLevel - 1}.name()}}
	for level := sparseLevel - 1; level >= minLevel; level-- {
		from := nodeAt(level, r.From.sec).name()
		to := node{level, nodeAt(level, r.lastSecond()).start + 1}.name()
		if last := &rows[len(rows)-1]; bytes.Equal(last.To, from) {
			last.To = to
		} else {
			rows = append(rows, store.Range{From: from, To: to})
		}
	}
	return rows
}
