package migrate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

const (
	// failureRetry gives someone time to apply a plan by hand.
	failureRetry = time.Minute
	// roundTimeout only ends an attempt on a store that hangs; the next one
	// carries on from there.
	roundTimeout = 10 * time.Minute
)

// Config is what a [Migrator] works with.
type Config struct {
	Store  store.Store
	NoDDL  bool
	Clock  *cell.Clock
	Logger *slog.Logger
	// Settled is called when a table has been migrated, or cannot be.
	Settled func()
}

// A Migrator migrates tables in the background, one round at a time.
type Migrator struct {
	config Config
	wanted chan struct{} // there is a table to migrate
	retry  chan struct{} // cut a back-off short

	mu             sync.Mutex // guards the rest
	tables         []*Table
	started, ended int           // rounds
	changed        chan struct{} // closed and replaced when a table settles or a round ends
	err            error         // the last round's trouble with the store
	recheck        bool          // try failed tables again
}

// A Table is one method's place in migration.
type Table struct {
	migrator *Migrator
	name     string
	schema   codec.Method
	enrol    func(context.Context) error
	state    atomic.Pointer[State]
}

// State is the outcome of a table's migration: a binding, an error, or neither yet.
type State struct {
	Binding *codec.Binding
	Err     error
	since   cell.Time
}

// Pending reports whether there is no outcome yet.
func (s *State) Pending() bool { return s.Binding == nil && s.Err == nil }

func (s *State) due(now cell.Time) bool {
	return s.Binding == nil && (s.Err == nil || now.Sub(s.since) > failureRetry)
}

// NewMigrator returns a migrator, whose Loop the caller runs.
func NewMigrator(c Config) *Migrator {
	return &Migrator{config: c, wanted: make(chan struct{}, 1), retry: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Add adds a table. enrol runs once its schema is in place, before it gets its binding.
func (m *Migrator) Add(name string, schema codec.Method, enrol func(context.Context) error) *Table {
	t := &Table{migrator: m, name: name, schema: schema, enrol: enrol}
	t.state.Store(&State{})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tables = append(m.tables, t)
	return t
}

// State returns the outcome so far.
func (t *Table) State() *State { return t.state.Load() }

// Start is State, and asks for a round if the table needs one.
func (t *Table) Start(now cell.Time) *State {
	s := t.state.Load()
	if s.due(now) {
		signal(t.migrator.wanted)
	}
	return s
}

// Reset makes the table pending again, if its state is still the one that proved wrong.
func (t *Table) Reset(wrong *State) { t.state.CompareAndSwap(wrong, &State{}) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// RetryNow ends the pause after a round that failed.
func (m *Migrator) RetryNow() { signal(m.retry) }

// Err returns the last round's trouble with the store.
func (m *Migrator) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Loop runs rounds as they are asked for, until ctx ends.
func (m *Migrator) Loop(ctx context.Context) {
	for backoff := NewBackoff(); ; {
		select {
		case <-m.wanted:
		case <-ctx.Done():
			return
		}
		before, err := m.Err(), m.round(ctx)
		if err == nil {
			backoff = NewBackoff()
			continue
		}
		if before == nil && ctx.Err() == nil {
			m.config.Logger.Warn("lastgood: cannot prepare the store; calls pass through, and answers stay queued", "cause", err)
		}
		select {
		case <-time.After(backoff.Next()):
		case <-m.retry:
		case <-ctx.Done():
			return
		}
		signal(m.wanted)
	}
}

// NewBackoff paces the retries of work on a store that is failing.
func NewBackoff() storeutil.Backoff {
	return storeutil.Backoff{First: 50 * time.Millisecond, Max: 5 * time.Second}
}

func (m *Migrator) round(ctx context.Context) (err error) {
	m.mu.Lock()
	m.started++
	recheck, now := m.recheck, m.config.Clock.Now()
	m.recheck = false
	var tables []*Table
	var schemas []codec.Method
	for _, t := range m.tables {
		if s := t.State(); s.due(now) || recheck && s.Err != nil {
			tables, schemas = append(tables, t), append(schemas, t.schema)
		}
	}
	m.mu.Unlock()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		m.announce(func() { m.ended, m.err = m.started, err })
	}()
	if len(tables) == 0 && !recheck {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	var trouble error
	err = Run(ctx, m.config.Store, schemas, m.config.NoDDL, func(i int, b *codec.Binding, failure error) {
		if err := m.settle(ctx, tables[i], b, failure); err != nil {
			trouble = err
		}
	})
	return errors.Join(err, trouble)
}

func (m *Migrator) settle(ctx context.Context, t *Table, b *codec.Binding, failure error) error {
	state := &State{Err: failure, since: m.config.Clock.Now()}
	if failure == nil {
		if err := t.enrol(ctx); err != nil {
			return err
		}
		state.Binding = b
	} else if t.State().Err == nil {
		m.config.Logger.Error("lastgood: cannot migrate; this method's calls pass straight through",
			"method", t.name, "cause", failure)
	}
	m.announce(func() { t.state.Store(state) })
	m.config.Settled()
	return nil
}

// announce makes a change under the mutex, and wakes those who wait for one.
func (m *Migrator) announce(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// Recheck returns the outcome of a round that begins after the call, and that also
// tries the tables that failed before.
func (m *Migrator) Recheck(ctx context.Context) error {
	return m.await(ctx, true, func() bool { return false })
}

// Await returns once the table is no longer pending, or a round has failed.
func (t *Table) Await(ctx context.Context) error {
	settled := func() bool { return !t.State().Pending() }
	if settled() {
		return nil
	}
	return t.migrator.await(ctx, false, settled)
}

func (m *Migrator) await(ctx context.Context, recheck bool, ready func() bool) error {
	m.mu.Lock()
	round := m.started + 1
	m.recheck = m.recheck || recheck
	m.mu.Unlock()
	signal(m.wanted)
	m.RetryNow()
	for {
		m.mu.Lock()
		ended, changed, last := m.ended, m.changed, m.err
		m.mu.Unlock()
		if ready() {
			return nil
		}
		if ended >= round {
			return last
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return errors.Join(ctx.Err(), last)
		}
	}
}
