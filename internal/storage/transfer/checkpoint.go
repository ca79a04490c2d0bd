package transfer

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store"
)

// A checkpoint is how far the copy from one source has come. It is kept in the
// destination's catalogue, so that it is lost only with what it describes.
type checkpoint struct {
	Source string `json:"source"` // a hash of Options.Source
	Run    string `json:"run"`    // chosen at random by the process that wrote it

	First   cell.Time `json:"first_us"`   // when the first pass began
	Covered cell.Time `json:"covered_us"` // what changed in the source before this has been copied
	Wrote   cell.Time `json:"wrote_us"`   // when the pass before this one ended; zero for the first
	Began   cell.Time `json:"began_us"`
	Saved   cell.Time `json:"saved_us"`

	// Running is set until the pass has ended. CatchUp marks the pass that follows a resumed one.
	Running bool `json:"running"`
	CatchUp bool `json:"catch_up"`

	// The tables that sort before this one are done.
	Table    string `json:"table"`
	Checking bool   `json:"checking"` // its cells are done, and the cursor is the destination's
	Cursor   []byte `json:"cursor"`
}

// beginPass starts again from the first table.
func (at *checkpoint) beginPass(catchUp bool) {
	now := cell.TimeOf(time.Now())
	if at.First == 0 {
		at.First, at.Covered = now, now
	}
	at.Began, at.Wrote, at.Running, at.CatchUp = now, at.Saved, true, catchUp
	at.Table, at.Checking, at.Cursor = "", false, nil
}

// checkAge refuses to go on with a move that is older than the stores' memory of deletes.
func (at *checkpoint) checkAge() error {
	if at.First == 0 || time.Since(at.First.Std()) < store.TombstoneLife {
		return nil
	}
	return fmt.Errorf("the copy between these stores began on %s, and a store remembers deletes for ten days, "+
		"so another pass could leave deleted answers alive; copy into an empty store",
		at.First.Std().UTC().Format(time.DateOnly))
}

// checkpointKey names the checkpoint of a copy from s.
func checkpointKey(ctx context.Context, s store.Store) (store.Key, error) {
	system := "store"
	if named, ok := s.(interface{ System() string }); ok {
		system = named.System()
	}
	created, err := migrate.CreatedAt(ctx, s)
	return store.Key{Partition: []byte("copies"), Row: fmt.Appendf(nil, "%s/%d", system, created)}, err
}

// readCheckpoint returns the zero checkpoint if there is none that can be read.
func readCheckpoint(ctx context.Context, s store.Store, key store.Key) (at checkpoint, _ error) {
	entries, err := s.Get(ctx, store.Catalog, []store.Key{key})
	if err != nil {
		return at, err
	}
	if json.Unmarshal(entries[0].Cell, &at) != nil {
		return checkpoint{}, nil //nolint:nilerr // the copy starts again, which is always safe
	}
	return at, nil
}

// loadCheckpoint finds where the last copy between the two stores stopped.
func (c *copier) loadCheckpoint(ctx context.Context) error {
	var reverse checkpoint
	err := c.retry(ctx, func(ctx context.Context) error {
		var errs [4]error
		var reverseKey store.Key
		c.key, errs[0] = checkpointKey(ctx, c.from)
		c.at, errs[1] = readCheckpoint(ctx, c.to, c.key)
		reverseKey, errs[2] = checkpointKey(ctx, c.to)
		reverse, errs[3] = readCheckpoint(ctx, c.from, reverseKey)
		return errors.Join(errs[:]...)
	})
	if err != nil {
		return err
	}
	// Files that were cloned from one have the same key, and each its own rows.
	source := fmt.Sprintf("%.8x", sha256.Sum256([]byte(c.Source)))
	c.at.Running = c.at.Running && c.at.Source == source
	c.at.Source, c.at.Run = source, rand.Text()
	return errors.Join(c.at.checkAge(), reverse.checkAge())
}

func (c *copier) saveCheckpoint(ctx context.Context) error {
	c.at.Saved = max(cell.TimeOf(time.Now()), c.at.Saved+1)
	record, err := json.Marshal(c.at)
	if err != nil {
		return err
	}
	put := store.Mutation{Op: store.Put, Table: store.Catalog, Key: c.key, Stamp: int64(c.at.Saved), Cell: record}
	return c.write(ctx, []store.Mutation{put})
}

// refuseSameStore looks in the source for the checkpoint that was just saved in the destination.
func (c *copier) refuseSameStore(ctx context.Context) error {
	var seen checkpoint
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		seen, err = readCheckpoint(ctx, c.from, c.key)
		return err
	})
	if err != nil || seen.Run != c.at.Run {
		return err
	}
	removal := store.Mutation{Op: store.Delete, Table: store.Catalog, Key: c.key, Stamp: int64(c.at.Saved)}
	return errors.Join(errors.New("the source and the destination are the same store"),
		c.write(ctx, []store.Mutation{removal}))
}
