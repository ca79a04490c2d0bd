package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// An index by stamp would slow every write for the sake of a store that is full.
// Instead, an eviction reads the table twice: to find the stamp below which
// enough lies, and to remove that. It frees a tenth of the limit, so each evicted
// cell costs about twenty rows read.
//
// It records that stamp first. Puts up to it are dropped from then on, so an
// evicted cell needs no tombstone to keep an older one out.

const (
	// evictRows is how many rows one step reads.
	evictRows = 2048
	// evictSamples is how many stamps stand for a table when the oldest are sought.
	evictSamples = 4096
	// isFloorSQL is [store.IsFloor].
	isFloorSQL = `(length(cell) = 37 AND substr(cell, 5, 8) = zeroblob(8))`
	// evictableSQL is true of the rows that hold an answer. ?1 starts the catalogue's keys.
	evictableSQL = `(length(cell) > 0 AND substr(key, 1, 4) != ?1 AND NOT ` + isFloorSQL + `) IS TRUE`
)

var errFull = errors.New("the store is at its size limit, and holds no answer that it can evict; " +
	"raise MaxBytes, or free disk space")

// An evictor is the state that evictions share.
type evictor struct {
	logger *slog.Logger
	wanted chan struct{} // the store is crowded
	turn   chan struct{} // held during an eviction
	warn   sync.Once
}

func newEvictor(logger *slog.Logger) *evictor {
	return &evictor{logger: logger, wanted: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
}

func (e *evictor) wake() {
	select {
	case e.wanted <- struct{}{}:
	default:
	}
}

// evictInBackground makes room ahead of the writes until the store is closed.
func (s *Store) evictInBackground() {
	for s.life.Err() == nil {
		select {
		case <-s.life.Done():
		case <-s.evictor.wanted:
			began := time.Now()
			_ = s.makeRoom(s.life, 0) // if room runs out, a write meets the same error
			_ = storeutil.Sleep(s.life, time.Since(began))
		}
	}
}

// makeRoom evicts the oldest answers until the store can take incoming bytes and not be crowded.
func (s *Store) makeRoom(ctx context.Context, incoming int64) error {
	select {
	case s.evictor.turn <- struct{}{}:
		defer func() { <-s.evictor.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		sp, err := s.measure(ctx, s.reader)
		if err != nil || !sp.crowded(incoming) {
			return err
		}
		// With no catalogue the id is zero, which no table has.
		id, err := s.tableID(ctx, store.Catalog)
		if err != nil && !errors.Is(err, store.ErrNoTable) {
			return err
		}
		run := eviction{Store: s, space: sp, catalog: binary.BigEndian.AppendUint32(nil, id)}
		stamp, err := run.findCutoff(ctx, sp.excess(incoming))
		switch {
		case err != nil:
			return err
		case stamp == 0 && sp.used+incoming > sp.limit:
			return errFull
		case stamp == 0:
			return nil
		}
		s.evictor.warn.Do(func() {
			cmp.Or(s.evictor.logger, slog.Default()).Warn(
				"lastgood: the store is near its size limit, so the oldest answers are being evicted",
				"path", s.path, "limit_bytes", sp.limit, "max_bytes", sp.maxBytes)
		})
		if err := run.removeUpTo(ctx, stamp); err != nil {
			return fmt.Errorf("evict the oldest answers: %w", err)
		}
	}
}

// An eviction is one round of makeRoom.
type eviction struct {
	*Store
	space   space
	catalog []byte
}

// A listedRow is a row of cells without its bytes.
type listedRow struct {
	id, stamp, size int64
	evictable       bool
}

// rowsAfter lists the next rows in the order in which they lie in the file.
func (e eviction) rowsAfter(ctx context.Context, id int64) (listed []listedRow, _ error) {
	rows, err := e.reader.QueryContext(ctx, `
		SELECT rowid, stamp, 48 + 2 * length(key) + coalesce(length(cell), 0), `+evictableSQL+`
		FROM cells WHERE rowid > ?2 ORDER BY rowid LIMIT ?3`, e.catalog, id, evictRows)
	err = eachRow(rows, err, func() error {
		var r listedRow
		err := rows.Scan(&r.id, &r.stamp, &r.size, &r.evictable)
		listed = append(listed, r)
		return err
	})
	return listed, err
}

// findCutoff returns the stamp up to which answers take about excess bytes of
// the file, or zero if there is no answer to evict.
func (e eviction) findCutoff(ctx context.Context, excess int64) (int64, error) {
	// Each sample stands for an equal share of the answers' bytes.
	var samples []int64
	var all, answers int64
	share := 1 + e.space.used/evictSamples
	// A cutoff in the future would turn away every put until then.
	now := e.now().UnixMicro()
	for id, more := int64(0), true; more; {
		rows, err := e.rowsAfter(ctx, id)
		if err != nil {
			return 0, err
		}
		for _, r := range rows {
			id, all = r.id, all+r.size
			if r.evictable && r.stamp <= now {
				answers += r.size
			}
			for int64(len(samples))*share < answers {
				samples = append(samples, r.stamp)
			}
		}
		more = len(rows) == evictRows
	}
	if len(samples) == 0 {
		return 0, nil
	}
	slices.Sort(samples)
	// Pages are not full, so rows take more of the file than their own size.
	wanted := float64(excess) * float64(all) / float64(e.space.used)
	return samples[min(int(wanted/float64(share)), len(samples)-1)], nil
}

// removeUpTo evicts the answers with stamps up to cutoff, in steps that let other writers in.
func (e eviction) removeUpTo(ctx context.Context, cutoff int64) error {
	err := e.update(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, createEvictionSQL+`UPDATE eviction SET up_to = max(up_to, ?)`, cutoff)
		return err
	})
	if err != nil {
		return err
	}
	// What a step removes is overwritten with zeros, by way of the log.
	stepBytes := min(sweepBytes, e.space.limit/32)
	for after := int64(0); ; {
		rows, err := e.rowsAfter(ctx, after)
		if err != nil || len(rows) == 0 {
			return err
		}
		var size int64
		for i, r := range rows {
			if r.evictable && r.stamp <= cutoff {
				size += r.size
			}
			if size < stepBytes && i < len(rows)-1 {
				continue
			}
			if size > 0 {
				if err := e.removeRows(ctx, after, r.id, cutoff); err != nil {
					return err
				}
			}
			after, size = r.id, 0
		}
	}
}

func (e eviction) removeRows(ctx context.Context, after, last, cutoff int64) error {
	defer e.erased.Store(true)
	return e.update(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `
			DELETE FROM cells WHERE rowid > ?2 AND rowid <= ?3 AND stamp <= ?4 AND `+evictableSQL+`;
			UPDATE eviction SET evicted = evicted + changes()`, e.catalog, after, last, cutoff)
		return err
	})
}
