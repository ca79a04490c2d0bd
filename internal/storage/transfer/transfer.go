package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/store"
)

// schemaTimeout bounds a wait for the schema's lock and the steps of one table,
// each of which takes seconds on a cluster.
const schemaTimeout = 10 * time.Minute

// Options are the settings of [Copy]. middleware.CopyOptions documents them.
type Options struct {
	Source   string
	Timeout  time.Duration
	Progress func(Progress)
}

// Progress is what one call of [Copy] has done. middleware.CopyProgress documents it.
type Progress struct {
	Table              string
	TablesDone, Tables int
	Resumed            bool

	Cells, Bytes, Deletes, Present, Checked, Damaged int64

	AsOf time.Time
}

// A copier is one call of Copy.
type copier struct {
	Options
	from, to store.Store

	key      store.Key // of the checkpoint
	at       checkpoint
	progress Progress

	servableAt time.Time // when the destination's fleet knows of the purges that were copied
	doubtUpTo  int64     // cells up to this stamp that the source lacks may have been replaced there
	refused    int64     // puts that the destination will never take
	refusal    error     // why not the first of them
}

// Copy makes a pass over from, or finishes the one that was cut short.
func Copy(ctx context.Context, from, to store.Store, opts Options) (Progress, error) {
	c := &copier{Options: opts, from: from, to: to}
	err := c.run(ctx)
	if err == nil && c.refused > 0 {
		err = fmt.Errorf("the rest was copied, but the destination refused %d cells: %w", c.refused, c.refusal)
	}
	return c.progress, err
}

func (c *copier) run(ctx context.Context) error {
	if err := c.open(ctx); err != nil {
		return err
	}
	// What a pass copied before it was cut short may have changed since, so another
	// follows. That one may be resumed in turn, but then ends, so that any copy does.
	c.progress.Resumed = c.at.Running
	catchUp := c.at.Running && !c.at.CatchUp
	if !c.at.Running {
		c.at.beginPass(false)
	}
	if err := c.saveCheckpoint(ctx); err != nil {
		return err
	}
	if err := c.refuseSameStore(ctx); err != nil {
		return err
	}
	if err := c.pass(ctx); err != nil {
		return err
	}
	if catchUp {
		c.at.beginPass(true)
		if err := c.pass(ctx); err != nil {
			return err
		}
	}
	c.at.Running = false
	if err := c.saveCheckpoint(ctx); err != nil {
		return err
	}
	c.progress.AsOf = c.at.Began.Std()
	return nil
}

// open checks both stores, and gives the destination a catalogue.
func (c *copier) open(ctx context.Context) error {
	for _, s := range []store.Store{c.from, c.to} {
		if _, ok := s.(store.Exporter); !ok {
			return fmt.Errorf("a %T cannot list what it holds; both stores must implement store.Exporter", s)
		}
	}
	if _, err := c.sourceTables(ctx); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	err := c.retry(ctx, func(ctx context.Context) error {
		_, err := c.to.Schema(ctx)
		return err
	})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, max(c.Timeout, schemaTimeout))
		defer cancel()
		err = migrate.Prepare(ctx, c.to)
	}
	if err != nil {
		return fmt.Errorf("the destination: %w", err)
	}
	return c.loadCheckpoint(ctx)
}

// sourceTables returns the source's tables but the catalogue, by name.
func (c *copier) sourceTables(ctx context.Context) (tables []*table, _ error) {
	var schema codec.Schema
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		if schema, err = c.from.Schema(ctx); err != nil {
			return err
		}
		return migrate.Check(ctx, c.from)
	})
	if _, used := findTable(schema, store.Catalog); err != nil || !used {
		return nil, cmp.Or(err, errors.New("no service has used it; check its path or its URL"))
	}
	for _, t := range schema.Tables {
		if t.Name != store.Catalog {
			tables = append(tables, &table{Table: t, layouts: map[codec.LayoutID]codec.LayoutID{}})
		}
	}
	return tables, nil
}

// pass goes on from the checkpoint to the end of the last table.
func (c *copier) pass(ctx context.Context) error {
	tables, err := c.sourceTables(ctx)
	if err != nil {
		return err
	}
	c.progress.Tables, c.progress.TablesDone = len(tables), 0
	for _, t := range tables {
		c.report(t.Name)
		if err := c.prepare(ctx, t); err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
	}
	if err := c.copyCatalog(ctx); err != nil {
		return err
	}
	if err := c.awaitWithdrawals(ctx); err != nil {
		return err
	}
	for _, t := range tables {
		if t.Name >= c.at.Table {
			if err := c.copyTable(ctx, t); err != nil {
				return fmt.Errorf("table %s: %w", t.Name, err)
			}
		}
		c.progress.TablesDone++
	}
	// A pass can take hours, and a purge or an erasure should not wait for the next.
	if err := c.copyCatalog(ctx); err != nil {
		return err
	}
	c.at.Covered = c.at.Began
	c.report("")
	return nil
}

func (c *copier) copyTable(ctx context.Context, t *table) error {
	if t.Name != c.at.Table {
		c.at.Table, c.at.Checking, c.at.Cursor = t.Name, false, nil
	}
	if !c.at.Checking {
		if err := c.walk(ctx, t, c.copyPart); err != nil {
			return err
		}
	}
	needed, err := c.needsCheck(ctx, t)
	if err != nil || !needed {
		return err
	}
	return c.walk(ctx, t, c.checkPart)
}

// walk runs step from the checkpoint's cursor to the end of t, and saves each cursor.
func (c *copier) walk(ctx context.Context, t *table, step func(context.Context, *table, []byte) ([]byte, error)) error {
	for {
		if err := c.at.checkAge(); err != nil {
			return err
		}
		next, err := step(ctx, t, c.at.Cursor)
		if err != nil {
			return err
		}
		c.at.Cursor, c.at.Checking = next, c.at.Checking || next == nil
		if err := c.saveCheckpoint(ctx); err != nil {
			return err
		}
		c.report(t.Name)
		if next == nil {
			return nil
		}
	}
}

func (c *copier) report(table string) {
	c.progress.Table = table
	if c.Progress != nil {
		c.Progress(c.progress)
	}
}
