package migrate_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func TestATableIsBoundOnceItHasEnrolledAndRetriesAreOutOfStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		schema := codec.Method{
			Table: "t", Key: testrig.Must(codec.NewKey[int](nil)).Layout(), Value: testrig.Must(codec.New[int](nil)).Layout(),
		}
		errDown, began, boundAfter := errors.New("down"), time.Now(), map[time.Duration]bool{}
		for range 2 {
			m := migrate.NewMigrator(migrate.Config{
				Store: memstore.New(), Clock: cell.NewClock(), Logger: slog.New(slog.DiscardHandler),
				Settled: func() { boundAfter[time.Since(began)] = true },
			})
			go m.Loop(t.Context())
			began = time.Now()
			table := m.Add("t", schema, func(context.Context) error {
				if time.Since(began) < time.Minute {
					return errDown
				}
				return nil
			})
			if err := table.Await(t.Context()); !errors.Is(err, errDown) || !table.State().Pending() {
				t.Fatalf("got %v, %+v", err, table.State())
			}
			time.Sleep(time.Minute + 5*time.Second)
			synctest.Wait()
			if table.State().Binding == nil || m.Err() != nil {
				t.Fatalf("got %+v, %v", table.State(), m.Err())
			}
		}
		if len(boundAfter) != 2 {
			t.Errorf("both instances retried at the same time: %v", boundAfter)
		}
	})
}
