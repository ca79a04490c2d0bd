// Package migrate brings a store's schema and catalogue up to date with the
// methods of a release. It is written once, above the store contract.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store"
)

// ErrNeedsDDL means that the schema must change and the caller forbade that.
var ErrNeedsDDL = errors.New("the schema must change, and DDL is switched off")

var createCatalog = codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: store.Catalog}}

// unlockTimeout bounds the wait to give a lock up. One that is kept lapses by itself.
const unlockTimeout = 5 * time.Second

// Run migrates the store. It calls done at most once for each method: with a
// binding as soon as the method can be written, or with the reason why it
// cannot be. If Run returns nil, it has called done for all of them.
//
// An error means trouble with the store, or [ErrNewerFormat], and Run may be
// called again. If there is nothing to change it takes no lock.
//
// With noDDL, methods that need a step are refused with [ErrNeedsDDL]. If even
// the catalogue is missing, all are, and Run returns that error too.
func Run(
	ctx context.Context, s store.Store, methods []codec.Method, noDDL bool, done func(i int, b *codec.Binding, err error),
) error {
	r := &run{store: s, methods: methods, done: done, settled: make([]bool, len(methods))}
	state, err := read(ctx, s, methods)
	if err != nil {
		return err
	}
	plan := codec.NewPlan(state.catalog, methods)
	if state.exists {
		if err := r.settleReady(ctx, state, plan); err != nil || !slices.Contains(r.settled, false) {
			return err
		}
	}
	if noDDL {
		return r.refuse(state, plan)
	}

	return WithLock(ctx, s, func(lock store.Lock) error { return r.change(ctx, lock) })
}

// WithLock runs change with the right to change the schema.
func WithLock(ctx context.Context, s store.Store, change func(store.Lock) error) error {
	lock, err := s.Lock(ctx)
	if err != nil {
		return fmt.Errorf("lock the schema: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
		defer cancel()
		_ = lock.Unlock(ctx) // the work is done or has failed already
	}()
	return change(lock)
}

type run struct {
	store   store.Store
	methods []codec.Method
	done    func(int, *codec.Binding, error)
	settled []bool
}

// change plans afresh, since the last holder of the lock may have done the work.
func (r *run) change(ctx context.Context, lock store.Lock) error {
	state, err := read(ctx, r.store, r.methods)
	if err != nil {
		return err
	}
	apply := func(step codec.Step) error {
		if err := lock.Apply(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", strings.Join(strings.Fields(step.CQL("")), " "), err)
		}
		return nil
	}
	if !state.exists {
		if err := apply(createCatalog); err != nil {
			return err
		}
	}
	plan := codec.NewPlan(state.catalog, r.methods)
	if err := r.settleReady(ctx, state, plan); err != nil {
		return err
	}
	waiting := map[int][]int{} // methods, by their last step
	for i, m := range plan.Methods {
		if len(m.Needs) > 0 {
			last := m.Needs[len(m.Needs)-1]
			waiting[last] = append(waiting[last], i)
		}
	}
	for n, step := range plan.Steps {
		if err := apply(step); err != nil {
			return err
		}
		for _, i := range waiting[n] {
			if err := r.settle(ctx, state, i, plan.Methods[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// settleReady records the format, and settles the methods that need no step.
func (r *run) settleReady(ctx context.Context, state *state, plan *codec.Plan) error {
	if !state.versioned {
		if err := writeFormat(ctx, r.store); err != nil {
			return err
		}
	}
	for i, m := range plan.Methods {
		if len(m.Needs) == 0 {
			if err := r.settle(ctx, state, i, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) settle(ctx context.Context, state *state, i int, m codec.MethodPlan) error {
	if r.settled[i] {
		return nil
	}
	if m.Err == nil && !m.Recorded {
		release := codec.Release{Key: r.methods[i].Key, Value: m.Binding.Layout()}
		if err := writeRelease(ctx, r.store, m.Table, len(state.catalog.Releases[m.Table]), release); err != nil {
			return err
		}
	}
	r.settled[i] = true
	r.done(i, m.Binding, m.Err)
	return nil
}

// refuse gives each method that is left the statements that it waits for.
func (r *run) refuse(state *state, plan *codec.Plan) error {
	needs := func(places []int) error {
		var script strings.Builder
		if !state.exists {
			script.WriteString("\n" + store.Script(r.store, createCatalog) + ";")
		}
		for _, n := range places {
			script.WriteString("\n" + store.Script(r.store, plan.Steps[n]) + ";")
		}
		return fmt.Errorf("%w; run:%s", ErrNeedsDDL, script.String())
	}
	for i, m := range plan.Methods {
		switch {
		case r.settled[i]:
		case m.Err != nil:
			r.done(i, nil, m.Err)
		default:
			r.done(i, nil, needs(m.Needs))
		}
	}
	if !state.exists {
		return needs(nil)
	}
	return nil
}

// Plan returns what Run would do, and changes nothing.
func Plan(ctx context.Context, s store.Store, methods []codec.Method) (*codec.Plan, error) {
	state, err := read(ctx, s, methods)
	if err != nil {
		return nil, err
	}
	plan := codec.NewPlan(state.catalog, methods)
	plan.CQL = func(step codec.Step) string { return store.Script(s, step) }
	if !state.exists {
		plan.Steps = slices.Insert(plan.Steps, 0, createCatalog)
		for _, m := range plan.Methods {
			for i := range m.Needs {
				m.Needs[i]++
			}
		}
	}
	return plan, nil
}
