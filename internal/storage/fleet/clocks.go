package fleet

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/store"
)

const markEvery = 20 * time.Second

// PeerClocks is what is known of the other instances' clocks.
//
// A process that starts after its clock was set back, or beside one whose clock
// is fast, finds stamps in the store that beat all of its own. Their answers are
// not served while they are in the future, but they would come back once the
// clock caught up, in spite of every answer and delete since.
//
// Taking on the later time would let one bad clock age a whole fleet's answers.
// So instances only mark their time in the catalogue, and one that finds itself
// behind deletes at the later time what it cannot overwrite.
type PeerClocks struct {
	Catalog *Catalog
	Logger  *slog.Logger

	latest atomic.Int64 // in the store
	read   atomic.Int64 // when that was read
	warned atomic.Bool
}

// Read learns the latest time that any instance has marked.
func (p *PeerClocks) Read(ctx context.Context) error {
	entries, err := p.Catalog.Scan(ctx, partitionClock, "")
	if err != nil {
		return err
	}
	latest, now := cell.Time(0), p.Catalog.Clock.Now()
	if len(entries) > 0 {
		latest = cell.Time(entries[0].Stamp)
	}
	p.latest.Store(int64(latest))
	p.read.Store(int64(now))
	if cell.InFuture(latest, now) && !p.warned.Swap(true) {
		p.Logger.Warn("lastgood: the store was written by a clock that is ahead of this one, "+
			"so what changes now has no fallback until that time; check the instances' clocks",
			"ahead", latest.Sub(now).Round(time.Second))
	}
	return nil
}

// Exchange reads the latest time and marks ours, unless it has just done so.
func (p *PeerClocks) Exchange(ctx context.Context) error {
	if p.since(&p.read) < markEvery {
		return nil
	}
	if err := p.Read(ctx); err != nil || p.since(&p.latest) < markEvery/2 {
		return err
	}
	return p.Catalog.Put(ctx, partitionClock, "", struct{}{}, store.TombstoneLife)
}

func (p *PeerClocks) since(t *atomic.Int64) time.Duration {
	return p.Catalog.Clock.Now().Sub(cell.Time(t.Load()))
}

// Ahead reports whether another clock is further ahead of now than skew explains.
func (p *PeerClocks) Ahead(now cell.Time) bool { return cell.InFuture(cell.Time(p.latest.Load()), now) }

// RaiseForSkew raises the stamp of a delete above what a later clock may have written.
func (p *PeerClocks) RaiseForSkew(stamp cell.Stamp, now cell.Time) cell.Stamp {
	if p.Ahead(now) {
		return max(stamp, cell.Stamp(cell.Time(p.latest.Load()).Add(cell.MaxSkew)))
	}
	return stamp
}
