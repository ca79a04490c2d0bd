package fleet_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/fleet"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// withCatalog runs test under fake time, on a store that has only its catalogue.
func withCatalog(t *testing.T, test func(t *testing.T, mem *memstore.Store, c *fleet.Catalog)) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		cache, _ := testrig.NewCache(t, mem.Open(), middleware.Options{})
		testrig.Must(middleware.NewMethod[int, int](cache, "t", middleware.Shared(), nil))
		testrig.Check(t, errors.Join(cache.Init(t.Context()), cache.Close()))
		test(t, mem, fleet.NewCatalog(mem, cell.NewClock()))
	})
}

func newBoard(c *fleet.Catalog) *fleet.Board {
	return fleet.NewBoard(c, func(context.Context) error { return nil })
}

func TestAModeArrivesStaysWhileTheStoreIsDownAndEnds(t *testing.T) {
	withCatalog(t, func(t *testing.T, mem *memstore.Store, c *fleet.Catalog) {
		now := c.Clock.Now()
		testrig.Check(t, newBoard(c).Publish(t.Context(), fleet.Directive{Table: "t", Mode: "off", Until: now.Add(time.Hour)}))
		board, firsts := newBoard(c), 0
		var rules *fleet.Rules
		board.Watch("t", func(r *fleet.Rules, first bool) {
			if rules = r; first {
				firsts++
			}
		})
		if board.Known() || rules.Mode(now) != "" {
			t.Fatal("it knows the mode before it has asked")
		}
		testrig.Check(t, errors.Join(board.Load(t.Context()), board.Load(t.Context())))
		mem.Fail(errors.New("down"))
		testrig.Check(t, board.Refresh(t.Context()))
		time.Sleep(9 * time.Second)
		if board.Refresh(t.Context()) == nil {
			t.Error("directives of nine seconds ago were good enough to serve by")
		}
		if firsts != 1 || rules.Mode(c.Clock.Now()) != "off" || rules.Mode(now.Add(time.Hour)) != "" {
			t.Errorf("%d first loads, rules %+v", firsts, rules)
		}
	})
}

func TestTheHighestShardDeleteWinsAndIsNoPurge(t *testing.T) {
	withCatalog(t, func(t *testing.T, mem *memstore.Store, c *fleet.Catalog) {
		for _, stamp := range []cell.Stamp{200, 100} {
			m := testrig.Must(fleet.ShardDelete("t", 0, stamp))
			testrig.Check(t, errors.Join(mem.Write(t.Context(), []store.Mutation{m})...))
		}
		board := newBoard(c)
		testrig.Check(t, board.Load(t.Context()))
		board.Watch("t", func(r *fleet.Rules, _ bool) {
			if len(r.ShardDeletes) != 1 || r.ShardDeletes[0] != 200 || r.Purged(1, 200) {
				t.Errorf("got %+v", r)
			}
		})
		if listed := testrig.Must(c.Directives(t.Context())); len(listed) != 0 {
			t.Errorf("listed %+v", listed)
		}
	})
}

func TestADamagedDirectiveIsAnError(t *testing.T) {
	withCatalog(t, func(t *testing.T, _ *memstore.Store, c *fleet.Catalog) {
		testrig.Check(t, c.Put(t.Context(), "orders", "t/purge", "not a purge", 0))
		if err := newBoard(c).Load(t.Context()); !errors.Is(err, fleet.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnErasureLogsNoPlainHashBesideASecretOne(t *testing.T) {
	withCatalog(t, func(t *testing.T, _ *memstore.Store, c *fleet.Catalog) {
		e := fleet.Erasure{Stamp: c.Clock.Barrier(), Users: map[string]cell.ID{cell.NoSecret: {1}, "abc": {2}}}
		testrig.Check(t, c.LogErasure(t.Context(), e))
		got := testrig.Must(c.ErasuresSince(t.Context(), 0))
		if len(got) != 1 || len(got[0].Users) != 1 || got[0].Users["abc"] != (cell.ID{2}) || len(e.Users) != 2 {
			t.Errorf("got %+v", got)
		}
		if later := testrig.Must(c.ErasuresSince(t.Context(), e.Stamp.Time()+1)); len(later) != 0 {
			t.Errorf("got %+v", later)
		}
	})
}

func TestADeleteIsRaisedAboveALaterClock(t *testing.T) {
	withCatalog(t, func(t *testing.T, mem *memstore.Store, c *fleet.Catalog) {
		peers, now := &fleet.PeerClocks{Catalog: c, Logger: slog.New(slog.DiscardHandler)}, c.Clock.Now()
		for ahead, want := range []time.Duration{0, time.Hour + cell.MaxSkew} {
			testrig.Check(t, errors.Join(mem.Write(t.Context(), []store.Mutation{{
				Op: store.Put, Table: store.Catalog, Key: store.Key{Partition: []byte("clock")}, Cell: []byte("{}"),
				Stamp: int64(now.Add(time.Duration(ahead) * time.Hour)),
			}})...))
			testrig.Check(t, peers.Read(t.Context()))
			if got := peers.RaiseForSkew(cell.Stamp(now), now).Time().Sub(now); got != want {
				t.Errorf("raised by %v, want %v", got, want)
			}
		}
	})
}
