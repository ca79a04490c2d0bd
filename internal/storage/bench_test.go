package storage_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/store"
)

// discarding is a store that takes no time and no lock to write answers.
type discarding struct{ store.Store }

func (d discarding) Write(ctx context.Context, mutations []store.Mutation) []error {
	if mutations[0].Table == store.Catalog {
		return d.Store.Write(ctx, mutations)
	}
	return nil
}

// A worker has 64 keys of its own in a table.
type worker struct {
	*storage.Storage
	table     *storage.Table
	addresses [64]storage.Address
	value     []byte
}

// inParallel runs step on each processor, for unrelated keys that have been saved once.
func inParallel(b *testing.B, memoryBytes int64, size int, step func(w *worker, a *storage.Address, now storage.Time)) {
	s := storage.New(storage.Config{
		Store: discarding{memstore.New()}, Logger: slog.Default(), MemoryBytes: memoryBytes, QueueBytes: 64 << 20,
		MemoryTrust: time.Hour, ReadTimeout: time.Second, CloseTimeout: time.Minute, PollInterval: time.Hour,
	})
	b.Cleanup(func() { testrig.Check(b, s.Close()) })
	table := testrig.Must(s.NewTable(storage.Spec{Name: "t", Retention: time.Hour, MaxAge: time.Hour, Schema: codec.Method{
		Table: "t", Key: testrig.Must(codec.NewKey[int](nil)).Layout(), Value: testrig.Must(codec.New[[]byte](nil)).Layout(),
	}}))
	testrig.Check(b, s.Init(b.Context()))
	var keys atomic.Uint64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		w, now := &worker{Storage: s, table: table, value: make([]byte, size)}, s.Now()
		for i := range w.addresses {
			table.Locate(binary.AppendUvarint(table.BeginKey(nil, ""), keys.Add(1)), storage.NoVariant, "", &w.addresses[i])
			w.put(&w.addresses[i], now)
		}
		for i := 0; pb.Next(); i++ {
			if i%1024 == 0 {
				now = s.Now()
			}
			step(w, &w.addresses[i%len(w.addresses)], now)
		}
	})
}

func (w *worker) put(a *storage.Address, now storage.Time) {
	w.table.Put(a, w.value, &storage.Change{Stamp: w.Stamp(a, now), At: now, Now: now})
}

// To see who waits for whom:
//
//	go test -run '^$' -bench . -cpu 16 -mutexprofile mutex.out && go tool pprof -top mutex.out
func BenchmarkPut(b *testing.B) {
	for _, memoryBytes := range []int64{0, 64 << 20} {
		for _, size := range []int{16, 1024} {
			name := fmt.Sprintf("LRU=%t/bytes=%d/", memoryBytes > 0, size)
			b.Run(name+"unchanged", func(b *testing.B) { inParallel(b, memoryBytes, size, (*worker).put) })
			b.Run(name+"changing", func(b *testing.B) {
				inParallel(b, memoryBytes, size, func(w *worker, a *storage.Address, now storage.Time) {
					last := w.value[size-8:]
					binary.LittleEndian.PutUint64(last, binary.LittleEndian.Uint64(last)+1)
					w.put(a, now)
				})
			})
		}
	}
}

func BenchmarkMemoryHit(b *testing.B) {
	ctx := b.Context()
	inParallel(b, 64<<20, 1024, func(w *worker, a *storage.Address, now storage.Time) {
		var found storage.Found
		if w.table.Read(ctx, a, now, false, &found); !found.AtOnce {
			b.Error("a miss")
		}
	})
}
