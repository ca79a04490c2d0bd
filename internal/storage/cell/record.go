package cell

import (
	"errors"

	"github.com/lastgood/lastgood/internal/codec"
)

// Record is one encoded answer.
type Record struct {
	Value string
	// Reader decodes Value. It is nil for a value in this process's own layout.
	Reader any
	Stamp  Stamp // zero means no record
	At     Time  // when the backend answered, or earlier if it built the answer from older ones
	// Outline describes a queued answer for a table of pages, so that it need not be decoded.
	Outline any
}

// Period returns when r was given.
func (r *Record) Period() Period { return Period{r.Stamp, r.Stamp, r.At, r.At} }

// Change says when and by whom a write or a delete was made.
type Change struct {
	Stamp Stamp // alone decides the order
	At    Time  // the answer's age runs from here, which may be long before Stamp
	Now   Time
	Link  any // ties the background write to its call, for tracing
	// Bulk marks a warm-up, which has waited for room: it is never dropped, and
	// does not push live traffic out of the LRU tier.
	Bulk bool
	// Awaited marks a delete that its caller also writes, and hears if that fails.
	Awaited bool
}

// Page is one stored row of a resource in a table of pages.
type Page struct {
	Name     []byte // the row, less its resource and its writer
	Row      []byte
	Record   // with only a Stamp unless Readable
	Layout   codec.LayoutID
	Readable bool
	// Rewritable means that this release would store the same fields.
	Rewritable bool
	// Own means that this instance wrote it, and would overwrite it.
	Own bool
}

// Pages is what a read of a resource found.
type Pages struct {
	Stored []Page
	Queued []Record // in order of arrival; shared, so never to be changed
	Floor  Stamp    // answers with stamps up to this were deleted
}

// NewPage is a page to write. Its Stamp and At are those of its newest answer.
type NewPage struct {
	Name []byte
	Record
}

// ErrFloorRose asks for a merge to be repeated.
var ErrFloorRose = errors.New("a delete landed during the merge")

// Why a stored answer was not served.
const (
	MissStore        = "store_error"
	MissCorrupt      = "corrupt"
	MissLayout       = "layout"
	MissSealed       = "sealed"
	MissTooOld       = "too_old"
	MissFuture       = "future"
	MissPurged       = "purged"
	MissUnknownOrder = "unknown_order"
	MissWideDelete   = "wide_delete"
)
