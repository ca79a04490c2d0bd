package sqlite

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/store"
)

func pragma[T any](t *testing.T, s *Store, name string) (value T) {
	t.Helper()
	testrig.Check(t, s.writer.QueryRowContext(t.Context(), "PRAGMA "+name).Scan(&value))
	return value
}

// Each round stores new keys, and then frees their cells in one of the ways that there are.
func TestFreedSpaceIsUsedAgain(t *testing.T) {
	const rounds, keys = 4, 300
	for name, free := range map[string]func(i int) store.Mutation{
		"expiry": nil,
		"delete": func(i int) store.Mutation {
			return store.Mutation{Op: store.Delete, Table: testTable, Key: hashedKey(i), Stamp: 2}
		},
		"range delete":   func(i int) store.Mutation { return erasePartition(i, 2) },
		"smaller answer": func(i int) store.Mutation { return put(i, 2, []byte("none")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := openWithTable(t, newPath(t))
			var pages []int
			for round := range rounds {
				var puts, frees []store.Mutation
				for i := round * keys; i < (round+1)*keys; i++ {
					m := put(i, 1, make([]byte, 1500+i%5*600))
					m.TTL = time.Hour
					puts = append(puts, m)
					if free != nil {
						frees = append(frees, free(i))
					}
				}
				write(t, s, puts...)
				write(t, s, frees...)
				testrig.Check(t, s.sweep(t.Context(), time.Now().Add(2*time.Hour)))
				expectCount(t, s, "cells WHERE length(cell) > 100", 0)
				pages = append(pages, pragma[int](t, s, "page_count"))
			}
			// What is left of a key, a tombstone or a tiny answer, takes a little.
			if pages[rounds-1] > pages[0]*5/4 {
				t.Errorf("the file's pages after each round: %v", pages)
			}
		})
	}
}

func TestARestoredCopyIsAsSafeAsTheStore(t *testing.T) {
	path, copied := newPath(t), newPath(t)
	write(t, openWithTable(t, path), put(0, 1, []byte("x")))
	runSQL(t, path, "VACUUM INTO '"+copied+"'")
	testrig.Check(t, os.Chmod(copied, 0o644))

	s := testrig.Must(Open(copied, &Options{MustExist: true}))
	defer s.Close() //nolint:errcheck // the test only reads
	if got := cellAt(t, s, 0); string(got) != "x" {
		t.Errorf("the copy holds %q", got)
	}
	if mode := pragma[string](t, s, "journal_mode"); mode != "wal" {
		t.Errorf("the journal mode is %q", mode)
	}
	if pragma[int](t, s, "fullfsync") != 1 || pragma[int](t, s, "synchronous") != 2 {
		t.Error("commits are not fully synced")
	}
	for _, file := range []string{copied, copied + "-wal"} {
		if mode := testrig.Must(os.Stat(file)).Mode(); mode != fileMode {
			t.Errorf("%s has mode %v", file, mode)
		}
	}
}

// endsAfter is a context that ends once it has been asked a number of times.
type endsAfter struct {
	context.Context
	checks int
}

func (c *endsAfter) Err() error {
	c.checks--
	if c.checks < 0 {
		return context.Canceled
	}
	return nil
}

func TestALongReadStopsWhenItsContextEnds(t *testing.T) {
	s := openWithTable(t, newPath(t))
	// None of these is stored, so no row comes back between whose reads to check.
	keys, ranges := make([]store.Key, 20*manyKeys), make([]store.Range, 20)
	for i := range keys {
		keys[i] = hashedKey(i)
	}
	for i := range ranges {
		ranges[i] = store.Range{From: []byte{byte(i)}, To: []byte{byte(i), 1}}
	}
	cellAt(t, s, 0)
	_, getErr := s.Get(&endsAfter{context.Background(), 5}, testTable, keys)
	_, scanErr := s.Scan(&endsAfter{context.Background(), 5}, testTable, []byte("p"), ranges)
	if !errors.Is(getErr, context.Canceled) || !errors.Is(scanErr, context.Canceled) {
		t.Errorf("Get returned %v, and Scan %v", getErr, scanErr)
	}
}

// Rows that share a statement must end as they would one by one, whichever of
// overwrite and move takes each.
func TestCellsOfAnySizeResolveByStamp(t *testing.T) {
	s := openWithTable(t, newPath(t))
	const keys = 10
	random, want := rand.New(rand.NewPCG(1, 1)), map[int]store.Mutation{}
	for round := range 60 {
		batch := make([]store.Mutation, 1+random.IntN(3*manyRows))
		for i := range batch {
			key := random.IntN(keys)
			m := put(key, int64(1+round+random.IntN(4)), make([]byte, 1<<random.IntN(12)))
			if random.IntN(12) == 0 {
				m.Op, m.Cell = store.Delete, nil
			}
			old := want[key]
			winsTie := m.Op == store.Delete || old.Op == store.Put && len(m.Cell) > len(old.Cell)
			if m.Stamp > old.Stamp || m.Stamp == old.Stamp && winsTie {
				want[key] = m
			}
			batch[i] = m
		}
		write(t, s, batch...)
		for key := range keys {
			if got := len(cellAt(t, s, key)); got != len(want[key].Cell) {
				t.Fatalf("round %d: key %d has %d bytes, want %d", round, key, got, len(want[key].Cell))
			}
		}
	}
}

func TestBytesThatADeadProcessDeletedLeaveTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, secret := newPath(t), []byte("<private>")
		s := openWithTable(t, path)
		write(t, s, put(0, 1, secret))
		write(t, s, erasePartition(0, 2))
		// A copy of an open store's files is what kill -9 leaves.
		left := t.TempDir()
		testrig.Check(t, os.CopyFS(left, os.DirFS(filepath.Dir(path))))
		onDisk := func() bool {
			return bytes.Contains(bytes.Join(slices.Collect(maps.Values(contents(t, left))), nil), secret)
		}
		mustOpen(t, filepath.Join(left, filepath.Base(path)))
		before := onDisk()
		time.Sleep(sweepEvery + time.Second)
		if after := onDisk(); !before || after {
			t.Errorf("the deleted bytes are on disk at the start: %t, and after a sweep: %t", before, after)
		}
	})
}
