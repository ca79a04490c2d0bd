package postgres

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// format is that of the tables and the function which setupSQL makes. Stores keep
// them, so a change to either is a new format.
const format = 1

//go:embed setup.sql
var setupSQL string

// One statement sees types and tables at one moment.
const schemaSQL = `SELECT 'store'::text, format::text, pg_is_in_recovery()::text FROM {schema}.lastgood_store
	UNION ALL SELECT 'type', name, fields::text FROM {schema}.types
	UNION ALL SELECT 'table', name, cell FROM {schema}.tables`

// Schema implements [store.Store]. A store that has not been set up is empty.
func (s *Store) Schema(ctx context.Context) (codec.Schema, error) {
	schema, _, err := s.readSchema(ctx)
	return schema, err
}

// readSchema also returns the tables' ids, which are nil if the store has not been set up.
func (s *Store) readSchema(ctx context.Context) (schema codec.Schema, ids map[string]uint32, err error) {
	if err := s.usable(ctx); err != nil {
		return schema, nil, err
	}
	ids = map[string]uint32{}
	err = s.run(ctx, &s.sql.schema, func(columns [][]byte) error {
		kind, name, definition := string(columns[0]), string(columns[1]), columns[2]
		switch kind {
		case "table":
			schema.Tables = append(schema.Tables, codec.Table{Name: name, Cell: string(definition)})
			ids[name] = tableID(name)
			return nil
		case "type":
			schema.Types = append(schema.Types, codec.UDT{Name: name})
			return json.Unmarshal(definition, &schema.Types[len(schema.Types)-1].Fields)
		default:
			return checkServer(name, string(definition) == "true")
		}
	})
	if errors.Is(err, errNotSetUp) {
		return codec.Schema{}, nil, nil
	}
	if err != nil {
		return codec.Schema{}, nil, err
	}
	s.tables.Store(&ids)
	storeutil.Sort(schema)
	return schema, ids, nil
}

func checkServer(storedFormat string, standby bool) error {
	if storedFormat != strconv.Itoa(format) {
		return fmt.Errorf("postgres: the store has format %s and this release reads format %d; "+
			"upgrade lastgood, or name another schema", storedFormat, format)
	}
	if standby {
		return errors.New("postgres: the server is a standby, which may still have deleted answers; connect to the primary")
	}
	return nil
}

// tableID is the number with which a table's keys start. It comes from the name,
// so that it still means the same table after the store was dropped and made again.
func tableID(name string) uint32 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint32(sum[:]) >> 1 // fits an int
}

// findTable returns the id of a table that exists.
func (s *Store) findTable(ctx context.Context, name string) (uint32, error) {
	if err := s.usable(ctx); err != nil {
		return 0, err
	}
	if ids := s.tables.Load(); ids != nil {
		if id, ok := (*ids)[name]; ok {
			return id, nil
		}
	}
	_, ids, err := s.readSchema(ctx)
	id, ok := ids[name]
	if err == nil && !ok {
		err = storeutil.NoTable(name)
	}
	return id, err
}

// Script implements [store.Scripter]. Every method's answers share one SQL table,
// so a step only records a type or a table. That of the catalogue, which is the
// first, also sets the store up. Each can be run any number of times.
func (s *Store) Script(step codec.Step) string {
	if step.Kind == codec.CreateTable && step.Table.Name == store.Catalog {
		return s.setupScript() + ";\n" + s.record(step)
	}
	return s.record(step)
}

func (s *Store) setupScript() string { return inSchema(s.schema, strings.TrimSpace(setupSQL)) }

func (s *Store) record(step codec.Step) string {
	if step.Kind == codec.CreateTable {
		return fmt.Sprintf("INSERT INTO %s.tables VALUES (%d, %s, %s) ON CONFLICT (name) DO NOTHING",
			s.schema, tableID(step.Table.Name), literal(step.Table.Name), literal(step.Table.Cell))
	}
	var list strings.Builder
	encoder := json.NewEncoder(&list)
	encoder.SetEscapeHTML(false)         // types are full of < and >
	_ = encoder.Encode(step.Type.Fields) // strings cannot fail
	name, fields := literal(step.Type.Name), literal(strings.TrimSpace(list.String()))
	if step.Kind == codec.AddField {
		return fmt.Sprintf("UPDATE %s.types SET fields = fields || %s\n  WHERE name = %s AND NOT fields @> %[2]s", s.schema, fields, name)
	}
	return fmt.Sprintf("INSERT INTO %s.types VALUES (%s, %s) ON CONFLICT (name) DO NOTHING", s.schema, name, fields)
}

// literal quotes text so that it means the same whatever standard_conforming_strings says.
func literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(quoted, `\`, `\\`)
	}
	return quoted
}
