package storeutil

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/store"
)

func TestAFlatRangeHoldsJustItsRows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	word := func(least int) []byte {
		w := make([]byte, least+random.IntN(3))
		for i := range w {
			w[i] = []byte{0, 1, 255}[random.IntN(3)]
		}
		return w
	}
	for range 20_000 {
		table, key := random.Uint32N(2), store.Key{Partition: word(1), Row: word(0)}
		flat := FlatKey(table, key.Partition, key.Row)
		gotTable, got, ok := SplitFlatKey(flat)
		if !ok || gotTable != table || !bytes.Equal(got.Partition, key.Partition) || !bytes.Equal(got.Row, key.Row) {
			t.Fatalf("%x splits into %d, %x, %t", flat, gotTable, got, ok)
		}
		if _, _, ok := SplitFlatKey(flat[:random.IntN(len(flat)-len(key.Row))]); ok {
			t.Fatalf("a key that was cut short splits: %x", flat)
		}
		partition, rows := word(1), store.Range{From: word(0), To: word(0)}
		low, high := FlatRange(0, partition, rows)
		want := table == 0 && bytes.Equal(partition, key.Partition) && Contains(rows, key.Row)
		if got := Contains(store.Range{From: low, To: high}, flat); got != want {
			t.Fatalf("%x in [%x, %x) is %t", flat, low, high, got)
		}
	}
}

func TestBackoffGrowsToItsLimitAndInstancesDiffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := map[time.Duration]bool{}
		for range 10 {
			backoff := Backoff{First: time.Second, Max: 5 * time.Second}
			for _, bound := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, backoff.Max, backoff.Max} {
				began := time.Now()
				err := backoff.Wait(t.Context())
				pause := time.Since(began)
				if err != nil || pause < bound/2 || pause > bound {
					t.Errorf("a pause of %v (%v), want %v to %v", pause, err, bound/2, bound)
				}
				seen[pause] = true
			}
		}
		if len(seen) < 45 {
			t.Errorf("only %d of 50 pauses differ", len(seen))
		}
	})
}

func TestSweepWarnsOnceForEachRunOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 6500*time.Millisecond)
		defer cancel()
		rounds, warnings := 0, 0
		Sweep(ctx, time.Second, func(context.Context) error {
			rounds++
			if rounds == 4 {
				return nil
			}
			return errors.New("down")
		}, func(error) { warnings++ })
		if rounds != 6 || warnings != 2 {
			t.Errorf("%d rounds and %d warnings, want 6 and 2", rounds, warnings)
		}
	})
}

func TestInStepsWorksHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		steps := 0
		err := InSteps(t.Context(), 10*time.Second, func() (bool, error) {
			steps++
			time.Sleep(time.Second)
			return true, nil
		})
		if steps != 5 || err != nil {
			t.Errorf("%d steps, %v, want 5", steps, err)
		}
	})
}
