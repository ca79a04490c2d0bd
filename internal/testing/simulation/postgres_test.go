package simulation

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

// realStore keeps an instance's data in a real store. The bridge to that runs one
// operation at a time, so the wait for the schema lock stays on the instance's
// handle in memory, and the real lock is held for a step.
type realStore struct {
	store.Store
	handle store.Store
}

func (r realStore) Close() error { return r.handle.Close() }

func (r realStore) Lock(ctx context.Context) (store.Lock, error) {
	turn, err := r.handle.Lock(ctx)
	return realLock{turn, r.Store}, err
}

type realLock struct {
	store.Lock
	db store.Store
}

func (l realLock) Apply(ctx context.Context, step codec.Step) error {
	if err := l.Lock.Apply(ctx, step); err != nil {
		return err
	}
	lock, err := l.db.Lock(ctx)
	if err != nil {
		return err
	}
	return errors.Join(lock.Apply(ctx, step), lock.Unlock(ctx))
}

// The store keeps real time, so nothing expires in it, and the cache's own check of ages must do.
func TestTheGuaranteesHoldOnPostgres(t *testing.T) {
	teststore.SkipIfShort(t)
	seen := tally{}
	for i := range uint64(max(1, *operations/operationsOfSeed/5)) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			db := teststore.ForBubbles(t, teststore.Postgres(t))
			onPostgres := sabotage{store: func(s store.Store) store.Store {
				l := s.(*link)
				l.Store, l.lateTo = realStore{db, l.Store}, db
				return l
			}}
			if violations := violationsOf(t, seed, onPostgres, seen); len(violations) > 0 {
				t.Errorf("%d violations; the first is of %q:\n%s", len(violations), violations[0].guarantee, violations[0].text)
			}
		})
	}
	if seen["fallbacks from store"] == 0 {
		t.Errorf("nothing was served from the store: %v", seen)
	}
}
