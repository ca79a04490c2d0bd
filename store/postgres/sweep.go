package postgres

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	sweepEvery = 5 * time.Second
	// A write to one of a step's rows waits for the step, so it is bounded in rows and in bytes.
	sweepRows    = 500
	sweepBytes   = 16 << 20
	sweepTimeout = time.Minute
)

// sweepSQL is one step, and returns how many rows it changed. An expired cell
// becomes a tombstone, since it still hides older puts. SKIP LOCKED lets instances
// share the work, and a step that never waits for a row cannot deadlock.
const sweepSQL = `WITH locked AS (
	SELECT key, due, octet_length(cell) AS size FROM {schema}.cells
	WHERE due <= now() ORDER BY due LIMIT $1::int FOR UPDATE SKIP LOCKED
), step AS (
	SELECT key, size FROM (SELECT *, sum(size) OVER (ORDER BY due, key) - size AS before FROM locked) AS sized
	WHERE size IS NULL OR before < $2::int
), forgotten AS (
	DELETE FROM {schema}.cells WHERE key = ANY (ARRAY(SELECT key FROM step WHERE size IS NULL))
), emptied AS (
	UPDATE {schema}.cells SET cell = NULL, due = due + $3::int * interval '1 second'
	WHERE key = ANY (ARRAY(SELECT key FROM step WHERE size IS NOT NULL))
), ranges AS (
	DELETE FROM {schema}.erased WHERE low = ANY (ARRAY(
		SELECT low FROM {schema}.erased WHERE due <= now() ORDER BY due LIMIT $1::int FOR UPDATE SKIP LOCKED
	)) RETURNING 1
)
SELECT (SELECT count(*) FROM step) + (SELECT count(*) FROM ranges)`

// maintain removes what is due until the store is closed.
func (s *Store) maintain(logger *slog.Logger) {
	defer close(s.swept)
	storeutil.Sweep(s.life, sweepEvery, s.sweep, func(err error) {
		cmp.Or(logger, slog.Default()).Warn("lastgood: cannot remove expired answers; will keep trying",
			"schema", strings.Trim(s.schema, `"`), "error", err)
	})
}

// sweep removes what is due, and leaves a long backlog to the next round.
func (s *Store) sweep(ctx context.Context) error {
	if s.tables.Load() == nil {
		return nil // not known to be set up
	}
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	return storeutil.InSteps(ctx, sweepEvery, func() (more bool, err error) {
		err = s.run(ctx, &s.sql.sweep, func(columns [][]byte) error {
			more = bigint(columns[0]) > 0
			return nil
		}, sweepRows, sweepBytes, storeutil.Seconds(store.TombstoneLife))
		return more, err
	})
}
