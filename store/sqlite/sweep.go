package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	sweepEvery = 5 * time.Second
	// One step holds the write lock, so it is bounded in rows and in bytes to overwrite.
	sweepRows  = 1024
	sweepBytes = 4 << 20
)

// maintain removes what is due until the store is closed.
func (s *Store) maintain(logger *slog.Logger) {
	// A process that died after a delete has left the deleted bytes in the log.
	distrustLog := sync.OnceFunc(func() { s.erased.Store(true) })
	round := func(ctx context.Context) error {
		distrustLog()
		return errors.Join(s.sweep(ctx, s.now()), s.scrub(ctx))
	}
	storeutil.Sweep(s.life, sweepEvery, round, func(err error) {
		cmp.Or(logger, slog.Default()).Warn("lastgood: cannot remove expired answers; will keep trying",
			"path", s.path, "error", err)
	})
}

const anyDueSQL = `SELECT EXISTS (SELECT 1 FROM cells WHERE due <= ?1) OR EXISTS (SELECT 1 FROM erased WHERE due <= ?1)`

// sweep removes what is due at now, and leaves a long backlog to the next round.
func (s *Store) sweep(ctx context.Context, now time.Time) error {
	return storeutil.InSteps(ctx, sweepEvery, func() (due bool, err error) {
		// Looking first spares an idle store the write lock.
		if err := s.reader.QueryRowContext(ctx, anyDueSQL, now.UnixMilli()).Scan(&due); err != nil || !due {
			return false, err
		}
		defer s.erased.Store(true)
		return true, s.update(ctx, func(tx *sql.Tx) error { return sweepStep(ctx, tx, now.UnixMilli()) })
	})
}

func sweepStep(ctx context.Context, tx *sql.Tx, now int64) error {
	// An expired cell becomes a tombstone, since it still hides older puts. REPLACE
	// puts that in a new row at the end of the table, which frees the old row's page.
	const batch = `rowid IN (SELECT id FROM (
		SELECT id, sum(size) OVER (ORDER BY due, id) - size AS before
		FROM (SELECT rowid AS id, due, coalesce(length(cell), 0) AS size FROM cells WHERE due <= ?1 ORDER BY due LIMIT ?2)
	) WHERE before < ?3)`
	_, err := tx.ExecContext(ctx, `
		DELETE FROM cells WHERE `+batch+` AND cell IS NULL;
		REPLACE INTO cells SELECT key, stamp, due + ?4, NULL FROM cells WHERE `+batch+` AND cell IS NOT NULL;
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
