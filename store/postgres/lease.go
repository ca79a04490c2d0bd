package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// leaseSeconds is how long the lock of a dead process lasts.
const leaseSeconds = 10

const (
	renewLeaseSQL = `UPDATE {schema}.lastgood_store SET lock_until = clock_timestamp() + $2::int * interval '1 second'
		WHERE lock_owner = $1`
	takeLeaseSQL = `UPDATE {schema}.lastgood_store
		SET lock_owner = $1, lock_until = clock_timestamp() + $2::int * interval '1 second'
		WHERE lock_owner IS NULL OR lock_owner = $1 OR lock_until < clock_timestamp() RETURNING 1`
	dropLeaseSQL = `UPDATE {schema}.lastgood_store SET lock_owner = NULL WHERE lock_owner = $1`

	// fenceSQL fails a transaction whose lease was taken, and keeps rivals out until it ends.
	fenceSQL = `DO $$ BEGIN
		PERFORM FROM {schema}.lastgood_store WHERE lock_owner = '%s' FOR UPDATE;
		IF NOT FOUND THEN RAISE SQLSTATE '` + leaseLost + `'; END IF;
	END $$;`
)

// A lease is the schema lock: a row that names its holder until a time on the
// server's clock. A session's advisory lock would not work behind a pooler, and
// would outlive a machine that vanished by hours.
type lease struct {
	store   *Store
	owner   string
	held    context.Context // ends at Unlock or Close
	release context.CancelFunc
	dropped atomic.Bool
}

// Lock implements [store.Store]. It first sets the store up, if no one has.
func (s *Store) Lock(ctx context.Context) (store.Lock, error) {
	_, tables, err := s.readSchema(ctx)
	if err == nil && tables == nil {
		err = s.runScript(ctx, s.setupScript())
	}
	if err != nil {
		return nil, err
	}
	l := &lease{store: s, owner: rand.Text()}
	l.held, l.release = context.WithCancel(s.life)
	if err := l.take(ctx); err != nil {
		l.release()
		return nil, err
	}
	s.mu.Lock()
	s.lease = l
	s.mu.Unlock()
	go l.renew()
	return l, nil
}

func (l *lease) take(ctx context.Context) error {
	s := l.store
	backoff := storeutil.Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for {
		if err := s.usable(ctx); err != nil {
			return err
		}
		won := false
		err := s.run(ctx, &s.sql.takeLease, func([][]byte) error {
			won = true
			return nil
		}, l.owner, leaseSeconds)
		if err != nil {
			go l.abandon() // the statement may have worked all the same
			return err
		}
		if won {
			return nil
		}
		if err := backoff.Wait(ctx); err != nil {
			return fmt.Errorf("postgres: waiting for the schema lock: %w", err)
		}
	}
}

func (l *lease) renew() {
	const every = leaseSeconds * time.Second / 4
	for storeutil.Sleep(l.held, every) == nil {
		ctx, cancel := context.WithTimeout(l.held, every)
		_ = l.store.run(ctx, &l.store.sql.renewLease, nil, l.owner, leaseSeconds) // Apply finds out for itself
		cancel()
	}
}

// Apply implements [store.Lock].
func (l *lease) Apply(ctx context.Context, step codec.Step) error {
	s := l.store
	if l.held.Err() != nil {
		return storeutil.ErrUnlocked
	}
	schema, _, err := s.readSchema(ctx)
	if err != nil {
		return err
	}
	if _, err := storeutil.Apply(schema, step); err != nil {
		return err
	}
	for _, t := range schema.Tables {
		if step.Kind == codec.CreateTable && t.Name != step.Table.Name && tableID(t.Name) == tableID(step.Table.Name) {
			return fmt.Errorf("%w: the names of tables %q and %q have the same hash; choose another",
				store.ErrInvalid, step.Table.Name, t.Name)
		}
	}
	return s.runScript(ctx, fmt.Sprintf(inSchema(s.schema, fenceSQL), l.owner)+s.record(step))
}

// Unlock implements [store.Lock].
func (l *lease) Unlock(ctx context.Context) error {
	l.release()
	if l.dropped.Load() {
		return nil
	}
	if err := l.store.run(ctx, &l.store.sql.dropLease, nil, l.owner); err != nil {
		return err
	}
	l.dropped.Store(true)
	return nil
}

// abandon gives the lease up for a holder that will not.
func (l *lease) abandon() {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	_ = l.Unlock(ctx) // or else it lapses
}
