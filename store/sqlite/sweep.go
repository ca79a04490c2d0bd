package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/lastgood/lastgood/store"
)

const (
	sweepEvery = 5 * time.Second
	// One step holds the write lock, so it is bounded in rows and in bytes to overwrite.
	sweepRows  = 256
	sweepBytes = 4 << 20
)

// maintain removes what is due until the store is closed.
func (s *Store) maintain(logger *slog.Logger) {
	defer close(s.swept)
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-s.life.Done():
			return
		case <-tick.C:
		}
		err := errors.Join(s.sweep(s.life, s.now()), s.scrub(s.life))
		if err != nil && !failing && s.life.Err() == nil {
			cmp.Or(logger, slog.Default()).Warn("lastgood: cannot remove expired answers; will keep trying", "path", s.path, "error", err)
		}
		failing = err != nil
	}
}

// sweep works in steps, and rests after each for as long as it took, so that
// writers in any process get their turn. It leaves a backlog to the next tick.
func (s *Store) sweep(ctx context.Context, now time.Time) error {
	for began := time.Now(); time.Since(began) < sweepEvery; {
		var due bool
		err := s.reader.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM cells WHERE due <= ?1) OR EXISTS (SELECT 1 FROM erased WHERE due <= ?1)`,
			now.UnixMilli()).Scan(&due)
		if err != nil || !due {
			return err
		}
		var locked time.Time
		err = s.update(ctx, func(tx *sql.Tx) error {
			locked = time.Now()
			return sweepStep(ctx, tx, now.UnixMilli())
		})
		if err != nil {
			return err
		}
		s.erased.Store(true)
		select {
		case <-ctx.Done():
		case <-time.After(time.Since(locked)):
		}
	}
	return nil
}

func sweepStep(ctx context.Context, tx *sql.Tx, now int64) error {
	// An expired cell becomes a tombstone, since it still hides older puts.
	const batch = `rowid IN (SELECT id FROM (
		SELECT id, sum(size) OVER (ORDER BY due, id) - size AS before
		FROM (SELECT rowid AS id, due, coalesce(length(cell), 0) AS size FROM cells WHERE due <= ?1 ORDER BY due LIMIT ?2)
	) WHERE before < ?3)`
	_, err := tx.ExecContext(ctx, `
		DELETE FROM cells WHERE `+batch+` AND cell IS NULL;
		UPDATE cells SET cell = NULL, due = due + ?4 WHERE `+batch+` AND cell IS NOT NULL;
		DELETE FROM erased WHERE low IN (SELECT low FROM erased WHERE due <= ?1 LIMIT ?2)`,
		now, sweepRows, sweepBytes, store.TombstoneLife.Milliseconds())
	return err
}

// scrub empties the write-ahead log if it may hold deleted bytes. SQLite zeroes
// those in the file's pages, but leaves the pages' earlier versions in the log.
func (s *Store) scrub(ctx context.Context) error {
	if !s.erased.Swap(false) {
		return nil
	}
	// The checkpoint holds up writers while it waits for readers, such as a backup.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var busy bool
	err := s.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, new(int), new(int))
	if busy || err != nil {
		s.erased.Store(true)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the file is busy, and the next tick tries again
	}
	return err
}
