package cassandra_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

func TestConcurrentReadsShareQueriesAndNothingElse(t *testing.T) {
	var sent statements
	db, ctx := open(t, teststore.Cassandra(t), sent.options()), bounded(t)
	apply(t, db, createNoteType, createNotes)
	const stored, asked = 30, 40 // some keys are absent, and callers often want the same one
	notes := make([]store.Mutation, asked)
	for id := range notes {
		notes[id] = note(id, fmt.Sprint("note ", id))
	}
	testrig.Check(t, errors.Join(db.Write(ctx, notes[:stored])...))

	var callers errgroup.Group
	for caller := range 200 {
		callers.Go(func() error {
			for i := range 10 {
				id := (caller/3 + i*7) % asked
				own, cancel := context.WithCancel(ctx)
				impatient := caller%10 == 0
				if impatient {
					go cancel()
				}
				got, err := db.Get(own, "notes", []store.Key{notes[id].Key})
				cancel()
				switch {
				case impatient && errors.Is(err, context.Canceled):
					continue
				case err != nil:
					return err
				case id < stored && !bytes.Equal(got[0].Cell, notes[id].Cell), id >= stored && got[0].Cell != nil:
					return fmt.Errorf("note %d came back as %q", id, got[0].Cell)
				}
				clear(got[0].Cell)
			}
			return nil
		})
	}
	testrig.Check(t, callers.Wait())
	if len(sent.with(`"part" IN`)) == 0 {
		t.Error("no reads shared a query")
	}
}
