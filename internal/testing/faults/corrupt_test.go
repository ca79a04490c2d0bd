package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/sqlite"
)

// lastPut remembers the last answer that went to the store.
type lastPut struct {
	store.Store
	mu  sync.Mutex
	put store.Mutation
}

func (l *lastPut) Write(ctx context.Context, mutations []store.Mutation) []error {
	l.mu.Lock()
	for _, m := range mutations {
		if m.Table == "records" {
			l.put = m
		}
	}
	l.mu.Unlock()
	return l.Store.Write(ctx, mutations)
}

func (l *lastPut) after(s *service, key string) store.Mutation {
	s.save(key, 1, 30)
	s.flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.put
}

func TestACorruptRowIsACountedMissUntilTheNextGoodAnswer(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		db := &lastPut{Store: teststore.Open(t, location)}
		s := start(t, db, middleware.Options{ReadinessSamples: -1})
		neighbour, put := db.after(s, "neighbour"), db.after(s, "damaged")

		sound, damaged := put.Cell, [][]byte{neighbour.Cell} // whole, but in the wrong row
		for i := range put.Cell {
			flipped := bytes.Clone(put.Cell)
			flipped[i] ^= 1 << (i % 8)
			damaged = append(damaged, flipped, put.Cell[:max(i, 1)])
		}
		var planted uint64
		for _, put.Cell = range damaged {
			put.Stamp++
			// Cassandra refuses damage that breaks the cell's type, and mends some.
			refusal := errors.Join(db.Store.Write(t.Context(), []store.Mutation{put})...)
			if refusal == nil && bytes.Equal(testrig.Must(db.Get(t.Context(), put.Table, []store.Key{put.Key}))[0].Cell, sound) {
				t.Logf("the store mended %x", put.Cell)
			} else if refusal == nil {
				planted++
				s.want("damaged", 0)
			}
		}
		if counted := s.stats().Unusable["corrupt"]; counted != planted || planted < 30 {
			t.Errorf("%d damaged cells were planted, and the counts are %v", planted, s.stats().Unusable)
		}
		wantWords(t, s.log, "reason=corrupt")
		s.want("neighbour", 1)
		s.save("damaged", 2, 30)
		s.flush()
		s.want("damaged", 2)
	})
}

func TestADamagedFileNeverGivesAWrongAnswer(t *testing.T) {
	const keys = 60
	path := teststore.SQLite(t)
	s := start(t, teststore.Open(t, path), middleware.Options{})
	for key := range keys {
		s.save(fmt.Sprint(key), 1, 20)
	}
	testrig.Check(t, s.cache.Close())
	sound := testrig.Must(os.ReadFile(path))

	rng := rand.New(rand.NewPCG(1, 1))
	var refused, served, missed int
	for range 60 {
		file := bytes.Clone(sound)
		for flips := 0; flips < 12; {
			// Most of a small file is empty space.
			if at := rng.IntN(len(file)); file[at] != 0 {
				file[at] ^= 1 << rng.IntN(8)
				flips++
			}
		}
		path := teststore.SQLite(t)
		testrig.Check(t, os.WriteFile(path, file, 0o600))
		db, err := sqlite.Open(path, nil)
		if err != nil {
			refused++
			continue
		}
		s := start(t, db, middleware.Options{CloseTimeout: time.Second})
		for key := range keys {
			if s.stored(fmt.Sprint(key)) == 0 {
				missed++
			} else {
				served++
			}
		}
		_ = s.cache.Close()
	}
	t.Logf("%d files were refused; the rest served %d answers and missed %d", refused, served, missed)
	if served == 0 || missed == 0 {
		t.Error("the damage was too heavy or too light to show anything")
	}
}
