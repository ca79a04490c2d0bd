package middleware

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lastgood/lastgood/internal/storage/transfer"
	"github.com/lastgood/lastgood/store"
)

// CopyOptions are the settings of [Copy]. Nil means the defaults.
type CopyOptions struct {
	// Source is any name for the source, such as its path. A copy that was cut
	// short is resumed only under the same name. Only a hash of it is stored.
	Source string

	// Timeout bounds each request to a store, with its retries. The default is 30 s.
	Timeout time.Duration

	// Progress is called after each step, on the caller's goroutine.
	Progress func(CopyProgress)
}

// CopyProgress is what one call of [Copy] has done so far.
type CopyProgress struct {
	Table      string `json:"-"` // the one that is being copied
	TablesDone int    `json:"-"`
	Tables     int    `json:"tables"`
	Resumed    bool   `json:"resumed"` // it went on from where an earlier call stopped

	Cells   int64 `json:"cells"`   // written; an answer is one, and so is a page of an interval
	Bytes   int64 `json:"bytes"`   // in those cells
	Deletes int64 `json:"deletes"` // written
	Present int64 `json:"present"` // cells that the destination had already, or had newer ones for
	Checked int64 `json:"checked"` // cells of the destination that were looked up in the source
	Damaged int64 `json:"damaged"` // cells that no reader could serve, which were left behind

	// AsOf is set at the end. Every change that the source had by then is in the destination.
	AsOf time.Time `json:"as_of"`
}

// Copy merges one store into another, while services use either or both. Answers
// keep their stamps and expiry, so a newer one in to is never overwritten. Deletes,
// erasures, purges and modes come too, and sealed values need no key.
//
// Call it again to bring over what has changed since, or after an error to go on
// where it stopped. It refuses once the first call is [store.TombstoneLife] ago,
// since the stores may then have forgotten deletes. Both must be a
// [store.Exporter], and it closes neither.
func Copy(ctx context.Context, from, to store.Store, opts *CopyOptions) (CopyProgress, error) {
	o := orZero(opts)
	if from == nil || to == nil || o.Timeout < 0 {
		return CopyProgress{}, failed("copy", errors.New("give two stores, and a Timeout that is not negative"))
	}
	settings := transfer.Options{Source: o.Source, Timeout: cmp.Or(o.Timeout, 30*time.Second)}
	if o.Progress != nil {
		settings.Progress = func(p transfer.Progress) { o.Progress(CopyProgress(p)) }
	}
	done, err := transfer.Copy(ctx, from, to, settings)
	return CopyProgress(done), failed("copy", err)
}
