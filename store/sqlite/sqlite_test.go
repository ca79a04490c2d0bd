package sqlite

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storetest"
)

const testTable = "answers"

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "lastgood.db") }

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path, nil)
	testrig.Check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openWithTable(t testing.TB, path string) *Store {
	t.Helper()
	s := mustOpen(t, path)
	lock, err := s.Lock(t.Context())
	testrig.Check(t, err)
	testrig.Check(t, lock.Apply(t.Context(), codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: testTable}}))
	testrig.Check(t, lock.Unlock(t.Context()))
	return s
}

func hashedKey(i int) store.Key {
	sum := sha256.Sum256(fmt.Append(nil, i))
	return store.Key{Partition: sum[:16]}
}

func put(i int, stamp int64, cell []byte) store.Mutation {
	return store.Mutation{Op: store.Put, Table: testTable, Key: hashedKey(i), Stamp: stamp, Cell: cell}
}

func erasePartition(i int, stamp int64) store.Mutation {
	return store.Mutation{Op: store.DeleteRange, Table: testTable, Key: hashedKey(i), Stamp: stamp}
}

func write(t testing.TB, s *Store, mutations ...store.Mutation) {
	t.Helper()
	testrig.Check(t, errors.Join(s.Write(t.Context(), mutations)...))
}

func cellAt(t testing.TB, s *Store, i int) []byte {
	t.Helper()
	entries, err := s.Get(t.Context(), testTable, []store.Key{hashedKey(i)})
	testrig.Check(t, err)
	return entries[0].Cell
}

func expectCount(t *testing.T, s *Store, from string, want int) {
	t.Helper()
	var got int
	testrig.Check(t, s.reader.QueryRowContext(t.Context(), "SELECT count(*) FROM "+from).Scan(&got))
	if got != want {
		t.Errorf("%d rows in %s, want %d", got, from, want)
	}
}

func TestContract(t *testing.T) {
	path := newPath(t)
	storetest.Run(t, func(t *testing.T) store.Store { return mustOpen(t, path) })
}

func TestExpiredCellsThenTombstonesAreRemoved(t *testing.T) {
	s, began := openWithTable(t, newPath(t)), time.Now()
	const expiring = sweepRows + 10
	mutations := []store.Mutation{put(-1, 1, []byte("kept")), erasePartition(-2, 5), {Op: store.Delete, Table: testTable, Key: hashedKey(-3), Stamp: 5}}
	for i := range expiring {
		m := put(i, 5, []byte("brief"))
		m.TTL = time.Hour
		mutations = append(mutations, m)
	}
	write(t, s, mutations...)

	testrig.Check(t, s.sweep(t.Context(), began.Add(store.TombstoneLife-time.Minute)))
	write(t, s, put(0, 4, []byte("late")), put(-2, 4, []byte("late")), put(-3, 4, []byte("late")))
	expectCount(t, s, "cells WHERE cell IS NOT NULL", 1)
	expectCount(t, s, "cells", expiring+2)
	expectCount(t, s, "erased", 1)

	testrig.Check(t, s.sweep(t.Context(), began.Add(store.TombstoneLife+2*time.Hour)))
	expectCount(t, s, "cells", 1)
	expectCount(t, s, "erased", 0)
	if got := cellAt(t, s, -1); string(got) != "kept" {
		t.Errorf("the cell with no TTL holds %q", got)
	}
}

func TestRepeatedErasuresDoNotPileUp(t *testing.T) {
	s := openWithTable(t, newPath(t))
	var mutations []store.Mutation
	for i := range 200 {
		growing := erasePartition(1, int64(1+i))
		growing.Rows.To = []byte{byte(i)}
		mutations = append(mutations, erasePartition(0, int64(1+i*7%200)), growing)
	}
	write(t, s, mutations...)
	expectCount(t, s, "erased", 2)
}

func TestErasedAndExpiredBytesLeaveTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := openWithTable(t, path)
		const cells = 900
		marker := func(i int) []byte { return fmt.Appendf(nil, "<private %d>", i%4) }
		onDisk := func(i int) (found bool) {
			for _, name := range []string{path, path + "-wal"} {
				content, err := os.ReadFile(name)
				testrig.Check(t, err)
				found = found || bytes.Contains(content, marker(i))
			}
			return found
		}
		var puts, deletes []store.Mutation
		for i := range cells {
			m := put(i, 1, bytes.Repeat(marker(i), 1+i*i%700))
			switch i % 4 {
			case 1:
				m.TTL = time.Second
			case 2:
				deletes = append(deletes, erasePartition(i, 2))
			case 3:
				deletes = append(deletes, store.Mutation{Op: store.Delete, Table: testTable, Key: m.Key, Stamp: 2})
			}
			puts = append(puts, m)
		}
		write(t, s, puts...)
		if !onDisk(1) || !onDisk(2) || !onDisk(3) {
			t.Fatal("the search does not find what was just written")
		}
		write(t, s, deletes...)
		time.Sleep(sweepEvery + time.Second)
		for i, kind := range []string{"live", "expired", "range-deleted", "deleted"} {
			if got := onDisk(i); got != (i == 0) {
				t.Errorf("%s cells on disk: %v", kind, got)
			}
		}
	})
}

func TestAnotherWriterBlocksNeitherReadsNorPastTheContext(t *testing.T) {
	path := newPath(t)
	s := openWithTable(t, path)
	write(t, s, put(0, 1, []byte("x")))
	tx, err := mustOpen(t, path).writer.BeginTx(t.Context(), nil)
	testrig.Check(t, err)

	if got := cellAt(t, mustOpen(t, path), 0); string(got) != "x" {
		t.Errorf("read %q", got)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := errors.Join(s.Write(ctx, []store.Mutation{put(1, 1, []byte("x"))})...); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Write returned %v, want the context's error", err)
	}
	testrig.Check(t, tx.Rollback())
	write(t, s, put(1, 1, []byte("x")))
}

func fill(b *testing.B, s *Store, first, count int, mutation func(i int) store.Mutation) {
	batch := make([]store.Mutation, 0, 1024)
	for i := range count {
		if batch = append(batch, mutation(first+i)); len(batch) == cap(batch) || i == count-1 {
			write(b, s, batch...)
			batch = batch[:0]
		}
	}
}

// BenchmarkWrite stores new 1 KB answers. Each commit writes every page of the
// index that it touched, so a row costs less in a larger batch.
func BenchmarkWrite(b *testing.B) {
	for _, size := range []int{1024, 8192} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			s, cell, batch := openWithTable(b, newPath(b)), make([]byte, 1000), make([]store.Mutation, size)
			next := 0
			for b.Loop() {
				for i := range batch {
					batch[i] = put(next+i, 1, cell)
				}
				write(b, s, batch...)
				next += size
			}
			b.ReportMetric(float64(next)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func BenchmarkWrite1024(b *testing.B) {
	for _, erasures := range []int{0, 50_000} {
		b.Run(fmt.Sprint("erasures=", erasures), func(b *testing.B) {
			s, cell, next := openWithTable(b, newPath(b)), make([]byte, 1000), 0
			fill(b, s, -erasures, erasures, func(i int) store.Mutation { return erasePartition(i, 1) })
			for b.Loop() {
				fill(b, s, next, 1024, func(i int) store.Mutation { return put(i, 2, cell) })
				next += 1024
			}
		})
	}
}

func BenchmarkGet(b *testing.B) {
	const cells = 20_000
	s, cell := openWithTable(b, newPath(b)), make([]byte, 1000)
	fill(b, s, 0, cells, func(i int) store.Mutation { return put(i, 1, cell) })
	keys := make([]store.Key, cells)
	for i := range keys {
		keys[i] = hashedKey(i * 7919 % cells)
	}
	for _, size := range []int{1, 10, 20, 100, 5000} {
		b.Run(fmt.Sprint("keys=", size), func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i = (i + size) % cells {
				if _, err := s.Get(b.Context(), testTable, keys[i:i+size]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
