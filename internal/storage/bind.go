package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage/migrate"
)

const (
	// refusalRetry gives someone time to apply a plan by hand.
	refusalRetry = time.Minute
	// migrateTimeout only ends an attempt on a store that hangs; the next one
	// carries on from there.
	migrateTimeout = 10 * time.Minute
)

// binder migrates tables in the background, one round at a time.
type binder struct {
	wanted chan struct{} // there is a table to migrate
	wake   chan struct{} // cut a back-off short

	// Guarded by the vault's mutex.
	started, ended int           // rounds
	changed        chan struct{} // closed and replaced when a table or a round settles
	err            error         // the last round's trouble with the store
	recheck        bool          // try refused tables again
}

func (b *binder) init() {
	b.wanted, b.wake, b.changed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
}

func (b *binder) want() { signal(b.wanted) }

func (b *binder) announce() {
	close(b.changed)
	b.changed = make(chan struct{})
}

func (s *tableState) pending() bool { return s.binding == nil && s.refusal == nil }

// MigrationFailed reports whether the table cannot be migrated. Calls ask it first, so
// the first call starts the migration.
func (t *Table) MigrationFailed(now Time) bool {
	s := t.state.Load()
	if s.binding == nil && (s.refusal == nil || int64(now)-s.since > refusalRetry.Microseconds()) {
		t.v.binder.want()
	}
	return s.refusal != nil
}

func (v *Storage) bindLoop() {
	b := &v.binder
	var wait time.Duration
	for v.pause(0, b.wanted) {
		v.mu.Lock()
		b.started++
		before, recheck, now := b.err, b.recheck, v.now()
		b.recheck = false
		var tables []*Table
		for _, t := range v.tables {
			s := t.state.Load()
			if s.pending() || s.refusal != nil && (recheck || now-s.since > refusalRetry.Microseconds()) {
				tables = append(tables, t)
			}
		}
		v.mu.Unlock()

		var err error
		if len(tables) > 0 || recheck {
			err = guard(func() error { return v.bind(tables) })
		}

		v.mu.Lock()
		b.ended, b.err = b.started, err
		b.announce()
		v.mu.Unlock()
		if err == nil {
			wait = 0
			continue
		}
		if before == nil && v.ctx.Err() == nil {
			v.Logger.Warn("lastgood: cannot prepare the store; calls pass through, and answers stay queued", "cause", err)
		}
		wait = backoff(wait)
		v.pause(wait, b.wake)
		b.want()
	}
}

func schemas(tables []*Table) []codec.Method {
	methods := make([]codec.Method, len(tables))
	for i, t := range tables {
		methods[i] = t.Schema
	}
	return methods
}

func (v *Storage) bind(tables []*Table) error {
	ctx, cancel := context.WithTimeout(v.ctx, migrateTimeout)
	defer cancel()
	var trouble error
	err := migrate.Run(ctx, v.Store, schemas(tables), v.NoDDL, func(i int, b *codec.Binding, refusal error) {
		t := tables[i]
		state := &tableState{binding: b, refusal: refusal, since: v.now()}
		if refusal != nil {
			state.binding = nil
			if t.MigrationErr() == nil {
				v.Logger.Error("lastgood: cannot migrate; this method's calls pass straight through", "method", t.Name, "cause", refusal)
			}
		} else if err := t.enrol(ctx, state); err != nil {
			trouble = err
			return
		}
		v.mu.Lock()
		t.state.Store(state)
		v.binder.announce()
		v.mu.Unlock()
		signal(v.queue.wake)
	})
	return errors.Join(err, trouble)
}

// enrol makes the table known to erasures before its first write. An erasure
// logs itself and then lists the tables, and this does the reverse, so one of
// the two always sees the other.
func (t *Table) enrol(ctx context.Context, state *tableState) (err error) {
	if err := t.v.mark(ctx); err != nil {
		return err
	}
	if err := t.register(ctx); err != nil || !t.PerUser {
		return err
	}
	state.floor, err = t.replayErasures(ctx)
	return err
}

// awaitRound returns when ready does, or with the outcome of a round of
// migration that began after the call.
func (v *Storage) awaitRound(ctx context.Context, ready func() bool) error {
	b := &v.binder
	v.mu.Lock()
	round := b.started + 1
	b.recheck = b.recheck || ready == nil
	v.mu.Unlock()
	b.want()
	signal(b.wake)
	for {
		v.mu.Lock()
		ended, changed, last := b.ended, b.changed, b.err
		v.mu.Unlock()
		if ready != nil && ready() {
			return nil
		}
		if ended >= round {
			return last
		}
		if err := v.await(ctx, changed); err != nil {
			return errors.Join(err, last)
		}
	}
}

// settled returns once the table is migrated or refused.
func (t *Table) settled(ctx context.Context) error {
	ready := func() bool { return !t.state.Load().pending() }
	if ready() {
		return nil
	}
	return t.v.awaitRound(ctx, ready)
}

// AwaitMigrations returns once every table made so far is migrated or refused.
func (v *Storage) AwaitMigrations(ctx context.Context) error {
	for _, t := range v.Tables() {
		if err := t.settled(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Init migrates the tables made so far and returns every problem.
func (v *Storage) Init(ctx context.Context) error {
	if v.ctx.Err() != nil {
		return ErrClosed
	}
	tables := v.Tables()
	errs := []error{v.awaitRound(ctx, nil)}
	if errs[0] == nil {
		errs[0] = v.loadOrders(ctx)
	}
	for _, t := range tables {
		if err := t.MigrationErr(); err != nil {
			errs = append(errs, fmt.Errorf("method %s: %w", t.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Plan returns what Init would do, and changes nothing.
func (v *Storage) Plan(ctx context.Context) (*codec.Plan, error) {
	tables := v.Tables()
	plan, err := migrate.Plan(ctx, v.Store, schemas(tables))
	if err != nil {
		return nil, err
	}
	known, err := v.Registrations(ctx)
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if warning := t.orphanWarning(known); warning != "" {
			plan.Warnings = append(plan.Warnings, warning)
		}
	}
	return plan, nil
}
