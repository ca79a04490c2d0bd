package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/gofrs/flock"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// One statement sees types and tables at one moment.
const schemaSQL = `SELECT 1, name, fields FROM types UNION ALL SELECT 0, name, cell FROM tables ORDER BY name`

// Schema implements [store.Store].
func (s *Store) Schema(ctx context.Context) (codec.Schema, error) {
	if err := s.usable(ctx); err != nil {
		return codec.Schema{}, err
	}
	return scanSchema(s.reader.QueryContext(ctx, schemaSQL))
}

func scanSchema(rows *sql.Rows, err error) (codec.Schema, error) {
	var schema codec.Schema
	err = eachRow(rows, err, func() error {
		var isType bool
		var name, definition string
		if err := rows.Scan(&isType, &name, &definition); err != nil {
			return err
		}
		if !isType {
			schema.Tables = append(schema.Tables, codec.Table{Name: name, Cell: definition})
			return nil
		}
		schema.Types = append(schema.Types, codec.UDT{Name: name})
		return json.Unmarshal([]byte(definition), &schema.Types[len(schema.Types)-1].Fields)
	})
	return schema, err
}

// tableID returns the number with which a table's keys start.
func (s *Store) tableID(ctx context.Context, name string) (uint32, error) {
	if id, ok := s.tableIDs.Load(name); ok {
		return id.(uint32), nil
	}
	var id uint32
	err := s.reader.QueryRowContext(ctx, `SELECT id FROM tables WHERE name = ?`, name).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, storeutil.NoTable(name)
	} else if err != nil {
		return 0, err
	}
	s.tableIDs.Store(name, id)
	return id, nil
}

// Lock implements [store.Store]. It locks an empty file beside the store, which
// the operating system releases the moment that the holder dies.
func (s *Store) Lock(ctx context.Context) (store.Lock, error) {
	l := &lock{store: s, file: flock.New(s.path+"-lock", flock.SetPermissions(fileMode))}
	backoff := storeutil.Backoff{First: time.Millisecond, Max: 20 * time.Millisecond}
	for {
		if err := s.usable(ctx); err != nil {
			return nil, err
		}
		if held, err := l.file.TryLock(); err != nil {
			return nil, fmt.Errorf("lock the schema: %w", err)
		} else if held {
			l.forget = context.AfterFunc(s.life, func() { _ = l.file.Unlock() })
			return l, nil
		}
		_ = backoff.Wait(ctx) // usable reports an ended context
	}
}

type lock struct {
	store  *Store
	file   *flock.Flock
	forget func() bool
}

func (l *lock) Apply(ctx context.Context, step codec.Step) error {
	if !l.file.Locked() {
		return storeutil.ErrUnlocked
	}
	return l.store.update(ctx, func(tx *sql.Tx) error {
		before, err := scanSchema(tx.QueryContext(ctx, schemaSQL))
		if err != nil {
			return err
		}
		after, err := storeutil.Apply(before, step)
		if err != nil || before.Has(step) {
			return err
		}
		if step.Kind == codec.CreateTable {
			_, err = tx.ExecContext(ctx, `INSERT INTO tables (name, cell) VALUES (?, ?)`, step.Table.Name, step.Table.Cell)
			return err
		}
		fields, err := json.Marshal(storeutil.FindType(&after, step.Type.Name).Fields)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `REPLACE INTO types VALUES (?, ?)`, step.Type.Name, string(fields))
		return err
	})
}

func (l *lock) Unlock(context.Context) error {
	l.forget()
	return l.file.Unlock()
}
