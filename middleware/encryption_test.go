package middleware_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

var (
	oldKey = bytes.Repeat([]byte{1}, 32)
	newKey = bytes.Repeat([]byte{2}, 32)
)

func encrypting(keys ...[]byte) middleware.Options {
	opts := patient
	opts.EncryptionKeys = keys
	return opts
}

// A tappedStore keeps the puts that pass through it to methods' tables.
type tappedStore struct {
	store.Store
	mu   sync.Mutex
	puts []store.Mutation
}

func (s *tappedStore) Write(ctx context.Context, mutations []store.Mutation) []error {
	s.mu.Lock()
	for _, m := range mutations {
		if m.Op == store.Put && m.Table != store.Catalog {
			m.Cell = slices.Clone(m.Cell)
			s.puts = append(s.puts, m)
		}
	}
	s.mu.Unlock()
	return s.Store.Write(ctx, mutations)
}

func TestEncryptedAnswersOfEveryKindAreServedAndNeverStoredInTheClear(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		tap := &tappedStore{Store: open()}
		b := newBranch(t, tap, encrypting(oldKey))
		b.visit("ann")
		testrig.Check(t, b.cache.Close())
		sealed := map[string]bool{}
		for _, m := range tap.puts {
			if bytes.Contains(m.Cell, []byte(private("ann"))) {
				t.Fatalf("%s has an answer in the clear", m.Table)
			}
			sealed[string(testrig.Must(codec.ParseCell(m.Cell, m.Key.Partition, m.Key.Row)).Sealed[24:])] = true
		}
		if len(sealed) != len(tap.puts) || len(sealed) < len(cardIDs)+2 {
			t.Errorf("%d puts have %d ciphertexts; equal answers must not look equal", len(tap.puts), len(sealed))
		}
		newBranch(t, open(), encrypting(oldKey)).wantServed("ann", everyKind)

		for _, opts := range []middleware.Options{encrypting(), encrypting(newKey)} {
			stranger := newBranch(t, open(), opts)
			stranger.wantServed("ann", nil)
			for name, stats := range stranger.cache.Stats().Methods {
				if stats.Unusable["sealed"] == 0 {
					t.Errorf("%s did not count its miss: %v", name, stats.Unusable)
				}
			}
		}
	})
}

func TestEncryptionIsSwitchedOnAndRotatedWithoutAMiss(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		release := func(user string, keys ...[]byte) *branch {
			b := newBranch(t, open(), encrypting(keys...))
			b.visit(user)
			b.flush()
			aMoment()
			return b
		}
		release("plain")
		first := release("under the old key", oldKey)
		second := release("between", oldKey, newKey)
		first.wantServed("between", everyKind)
		third := release("under the new key", newKey, oldKey)
		for _, user := range []string{"plain", "under the old key", "between", "under the new key"} {
			second.wantServed(user, everyKind)
			third.wantServed(user, everyKind)
		}

		// An unchanged answer moves to the new key when the backend gives it again.
		release("between", newKey, oldKey)
		last := release("last", newKey)
		last.wantServed("between", everyKind)
		last.wantServed("under the new key", everyKind)
		last.wantServed("under the old key", nil)
	})
}

func TestAnEncryptedAnswerIsBoundToItsKeyTableAndTime(t *testing.T) {
	type puts struct{ a, b, otherTable store.Mutation }
	edited := func(m store.Mutation, edit func(*codec.Cell)) store.Mutation {
		cell := testrig.Must(codec.ParseCell(m.Cell, m.Key.Partition, m.Key.Row))
		edit(&cell)
		m.Cell = cell.Append(nil, m.Key.Partition, m.Key.Row)
		return m
	}
	copied := func(from, to store.Mutation) store.Mutation {
		to.Cell = testrig.Must(codec.ParseCell(from.Cell, from.Key.Partition, from.Key.Row)).Append(nil, to.Key.Partition, to.Key.Row)
		return to
	}
	for name, change := range map[string]func(puts) store.Mutation{
		"copied from another key":   func(p puts) store.Mutation { return copied(p.b, p.a) },
		"copied from another table": func(p puts) store.Mutation { return copied(p.otherTable, p.a) },
		"made younger":              func(p puts) store.Mutation { return edited(p.a, func(c *codec.Cell) { c.Time++ }) },
		"given another layout":      func(p puts) store.Mutation { return edited(p.a, func(c *codec.Cell) { c.Layout++ }) },
		"with a flipped bit":        func(p puts) store.Mutation { return edited(p.a, func(c *codec.Cell) { c.Sealed[30] ^= 1 }) },
		"cut short":                 func(p puts) store.Mutation { return edited(p.a, func(c *codec.Cell) { c.Sealed = c.Sealed[:5] }) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mem := memstore.New()
				tap := &tappedStore{Store: mem.Open()}
				// A readiness sample would count the miss a second time.
				r := newRig(t, tap, middleware.Options{EncryptionKeys: [][]byte{oldKey}, ReadinessSamples: -1}, nil)
				other := newRig(t, tap, encrypting(oldKey), &middleware.MethodOptions{Table: "other"})
				for _, step := range []struct {
					*rig
					id string
				}{{r, "a"}, {r, "b"}, {other, "a"}} {
					step.save(step.id, 1)
					step.flush()
				}
				time.Sleep(time.Second)
				m := change(puts{tap.puts[0], tap.puts[1], tap.puts[2]})
				m.Stamp++
				equal(t, "errors", mem.Write(t.Context(), []store.Mutation{m}), nil)
				r.wantNothing("a")
				equal(t, "misses", r.stats().Unusable, map[string]uint64{"sealed": 1})
				r.wantStored("b", 1)
			})
		})
	}
}

func TestTheEmbeddedStoresFilesHoldNoUserAndWithEncryptionNoAnswer(t *testing.T) {
	for _, keys := range [][][]byte{nil, {oldKey}} {
		path := teststore.SQLite(t)
		b := newBranch(t, teststore.Open(t, path), encrypting(keys...))
		b.visit("ann")
		_, _, err := b.profile.Do(asUser(t.Context(), "user-4711"), "key-0815", func(context.Context, string) (string, error) { return "x", nil })
		testrig.Check(t, err)
		testrig.Check(t, b.cache.Close())
		equal(t, "answer on disk", onDisk(t, path, private("ann")), keys == nil)
		equal(t, "user or key on disk", onDisk(t, path, "user-4711") || onDisk(t, path, "key-0815"), false)
	}
}

func TestWeakKeysAndSecretsAreRefusedWithoutBeingShown(t *testing.T) {
	for want, opts := range map[string]middleware.Options{
		"EncryptionKeys[1] has 7 bytes": {EncryptionKeys: [][]byte{oldKey, []byte("hunter2")}},
		"EncryptionKeys[0] has 0 bytes": {EncryptionKeys: [][]byte{nil}},
		"Secret has 7 bytes":            {Secret: []byte("hunter2")},
		"Secret has 0 bytes":            {Secret: []byte("")},
		"OldSecrets[0] has 7 bytes":     {OldSecrets: [][]byte{[]byte("hunter2")}},
	} {
		_, err := middleware.New(memstore.New(), &opts)
		wantError(t, err, want)
		if bytes.Contains([]byte(err.Error()), []byte("hunter2")) {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}
