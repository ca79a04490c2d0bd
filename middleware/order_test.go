package middleware_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// slowCall begins a call that answers balance when finish is called.
func (r *rig) slowCall(id string, balance int64) (finish func()) {
	release := make(chan struct{})
	go func() { _, _, _ = r.accounts.Do(r.Context(), id, held(release, answering(balance))) }()
	synctest.Wait()
	return func() {
		close(release)
		synctest.Wait()
	}
}

func TestSlowOldCallLosesToWhatCameAfter(t *testing.T) {
	for name, after := range map[string]func(*rig){
		"Forget": func(r *rig) { testrig.Check(r.T, r.accounts.Forget(r.Context(), "k")) },
		"gone":   func(r *rig) { _, _, _ = r.accounts.Do(r.Context(), "k", failing(statusError(404))) },
		"answer": func(r *rig) { r.save("k", 3) },
	} {
		for _, flushed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " flushed=", flushed), func(t *testing.T) {
				eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
					r := newRig(t, mem.Open(), opts, nil)
					r.save("k", 1)
					finish := r.slowCall("k", 2)
					if after(r); flushed {
						r.flush()
					}
					finish()
					for range 2 {
						if name == "answer" {
							r.wantStored("k", 3)
						} else {
							r.wantNothing("k")
						}
						testrig.Check(t, r.cache.Close())
						r = newRig(t, mem.Open(), opts, nil)
					}
				})
			})
		}
	}
}

func TestQueuedDeleteHidesAtOnce(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		r := newRig(t, mem, opts, nil)
		r.save("k", 1)
		r.flush()
		mem.Fail(errStore, memstore.Write)
		wantError(t, r.accounts.Forget(t.Context(), "k"), errStore.Error())
		r.wantNothing("k")
		mem.Heal()
		r.flush()
		equal(t, "rows", len(mem.Keys("accounts")), 0)
	})
}

func TestAnotherInstancesAnswerAndDeleteShow(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		a, b := newRig(t, mem.Open(), opts, nil), newRig(t, mem.Open(), opts, nil)
		for _, id := range []string{"changed", "deleted", "deleted while deferred"} {
			a.save(id, 1)
		}
		a.flush()
		a.save("deleted while deferred", 1)
		time.Sleep(time.Millisecond)
		b.save("changed", 2)
		testrig.Check(t, b.accounts.Forget(t.Context(), "deleted"))
		testrig.Check(t, b.accounts.Forget(t.Context(), "deleted while deferred"))
		b.flush()
		if opts.MemoryBytes > 0 {
			equal(t, "tier while trusted", a.wantStored("changed", 1).Tier, middleware.TierMemory)
			time.Sleep(3 * time.Second)
		}
		a.wantStored("changed", 2)
		a.wantNothing("deleted")
		a.wantNothing("deleted while deferred")

		mem.Fail(errStore)
		a.wantNothing("deleted")
		a.wantNothing("deleted while deferred")
		mem.Heal()
	})
}

func TestUnchangedAnswerIsDeferredNotDropped(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		a, b := newRig(t, mem.Open(), opts, nil), newRig(t, mem.Open(), middleware.Options{}, nil)
		a.save("k", 1)
		time.Sleep(time.Second)
		b.save("k", 2)
		time.Sleep(time.Second)
		for range 100 {
			a.save("k", 1)
			time.Sleep(100 * time.Millisecond)
		}
		equal(t, "writes while unchanged", mem.Mutations("accounts"), 2)
		time.Sleep(50 * time.Second)
		equal(t, "writes after a minute", mem.Mutations("accounts"), 3)
		equal(t, "age", b.wantStored("k", 1).Age, 50100*time.Millisecond)

		a.save("k", 1)
		a.save("k", 5)
		time.Sleep(20 * time.Millisecond)
		b.wantStored("k", 5)
	})
}

func TestEverChangingKeyDoesNotKeepTheStoreBusy(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		a, b := newRig(t, mem.Open(), opts, nil), newRig(t, mem.Open(), middleware.Options{}, nil)
		testrig.Check(t, a.cache.Init(t.Context()))
		mem.Slow(20*time.Millisecond, memstore.Write)
		for i := range int64(1200) {
			a.save("k", i)
			time.Sleep(time.Millisecond)
		}
		if writes := mem.Mutations("accounts"); writes < 9 || writes > 12 {
			t.Errorf("%d writes in 1.2 s", writes)
		}
		time.Sleep(150 * time.Millisecond)
		b.wantStored("k", 1199)
	})
}
