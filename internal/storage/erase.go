package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/fleet"
	"github.com/lastgood/lastgood/store"
)

// ErrUnknownSecret means that an erasure could not find its user in some table.
var ErrUnknownSecret = errors.New("a secret that was not given")

// EraseUser removes user from every per-user table in the catalogue.
func (s *Storage) EraseUser(ctx context.Context, user string) error {
	return s.WhileOpen(ctx, func(ctx context.Context) error {
		e := fleet.Erasure{Stamp: s.clock.Barrier(), Users: map[string]ID{}}
		for fingerprint, h := range s.hashers {
			e.Users[fingerprint] = h.User(nil, user)
		}
		// This hides the user here at once, and goes on trying if the rest fails.
		c := Change{Stamp: e.Stamp, Now: s.Now(), Awaited: true}
		for _, t := range s.Tables() {
			if !t.PerUser {
				continue
			}
			for _, partition := range t.partitionsOf(user) {
				t.delete(&partition, cell.ScopeUserPartition, &c)
			}
		}
		if err := s.logErasure(ctx, e); err != nil {
			return err
		}
		return s.eraseEverywhere(ctx, e)
	})
}

func (s *Storage) logErasure(ctx context.Context, e fleet.Erasure) error {
	if err := s.catalog.LogErasure(ctx, e); !errors.Is(err, store.ErrNoTable) {
		return err
	}
	if err := s.migrator.Recheck(ctx); err != nil {
		return err
	}
	return s.catalog.LogErasure(ctx, e)
}

func (s *Storage) eraseEverywhere(ctx context.Context, e fleet.Erasure) error {
	if err := s.peers.Read(ctx); err != nil {
		return err
	}
	known, err := s.catalog.Registrations(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, r := range known {
		if !r.PerUser {
			continue
		}
		user, ok := e.Users[r.Secret]
		if !ok {
			errs = append(errs, fmt.Errorf(
				"method %q was written with %w (fingerprint %q); add it to the old secrets and erase again",
				r.Method, ErrUnknownSecret, r.Secret))
			continue
		}
		err := s.eraseFrom(ctx, r, user, e.Stamp)
		if err == nil && r.Paged {
			// A merge may have rewritten the user's answers since the stamp was taken.
			// Now that the floor is in place none can, so a second pass gets their bytes.
			err = s.eraseFrom(ctx, r, user, s.clock.Barrier())
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("method %q: %w", r.Method, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Storage) eraseFrom(ctx context.Context, r Registration, user ID, stamp Stamp) error {
	deleter := cell.Deleter{Table: r.Table, Paged: r.Paged, Retention: MaxRetention}
	stamp = s.peers.RaiseForSkew(stamp, s.Now())
	var mutations []store.Mutation
	for _, partition := range cell.PartitionsOf(user) {
		mutations = deleter.Append(mutations, &partition, cell.ScopeUserPartition, stamp)
	}
	// The floors land first, or a merge could put back what the deletes remove.
	for _, op := range []store.Op{store.Put, store.DeleteRange} {
		step := slices.DeleteFunc(slices.Clone(mutations), func(m store.Mutation) bool { return m.Op != op })
		if err := s.apply(ctx, step...); err != nil && !errors.Is(err, store.ErrNoTable) {
			return err
		}
	}
	return nil
}

// replayErasures applies to t the erasures made since it could have accepted a write.
func (t *Table) replayErasures(ctx context.Context) error {
	erasures, err := t.storage.catalog.ErasuresSince(ctx, t.created)
	if err != nil {
		return err
	}
	r := t.registration()
	for _, e := range erasures {
		user, ok := e.Users[r.Secret]
		if !ok {
			t.local.RefuseUpTo(e.Stamp, errErased)
			continue
		}
		if err := t.storage.eraseFrom(ctx, r, user, e.Stamp); err != nil {
			return err
		}
		for _, partition := range cell.PartitionsOf(user) {
			t.local.Hide(&partition, cell.ScopeUserPartition, e.Stamp)
		}
	}
	return nil
}
