package cassandra

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// Schema implements [store.Store]. It leaves out tables of another shape than
// ours. A missing keyspace is empty if the store may create it, and an error
// that gives the statement to run if not.
func (s *Store) Schema(ctx context.Context) (codec.Schema, error) {
	c, err := s.connection(ctx)
	if err != nil {
		return codec.Schema{}, err
	}
	return s.readSchema(ctx, c)
}

// about asks for the keyspace's rows in a table of system_schema. All such
// queries take one route, so that one node's view is not mixed with another's.
func (s *Store) about(table, columns string) *request {
	return &request{
		cql:   fmt.Sprintf("SELECT %s FROM system_schema.%s WHERE keyspace_name = ? /* lastgood */", columns, table),
		args:  []any{s.settings.keyspace},
		route: route{partition: []byte(s.settings.keyspace)},
	}
}

func (s *Store) readSchema(ctx context.Context, c *conn) (schema codec.Schema, err error) {
	if err := s.readRelease(ctx, c); err != nil {
		return schema, err
	}
	if exists, err := s.checkKeyspace(ctx, c); !exists {
		return schema, err
	}
	// Tables come first: the types of any that is listed are then there too.
	if schema.Tables, err = s.readTables(ctx, c); err != nil {
		return codec.Schema{}, err
	}
	var name string
	var names, types []string
	err = c.rows(ctx, s.about("types", "type_name, field_names, field_types"), func() {
		t := codec.UDT{Name: name}
		for i := range names {
			t.Fields = append(t.Fields, codec.Field{Name: names[i], Type: unquote(types[i])})
		}
		schema.Types = append(schema.Types, t)
	}, &name, &names, &types)
	if err != nil {
		return codec.Schema{}, explain(err)
	}
	storeutil.Sort(schema)
	s.learn(schema)
	return schema, nil
}

// readRelease learns which table options the server takes.
func (s *Store) readRelease(ctx context.Context, c *conn) error {
	var release string
	return explain(c.rows(ctx, &request{cql: "SELECT release_version FROM system.local WHERE key = 'local' /* lastgood */"}, func() {
		s.before5.Store(strings.HasPrefix(release, "4.") || strings.HasPrefix(release, "3."))
	}, &release))
}

// unquote undoes the quotes that the server puts around a name with a leading digit.
func unquote(cqlType string) string { return strings.ReplaceAll(cqlType, `"`, "") }

func (s *Store) readTables(ctx context.Context, c *conn) (tables []codec.Table, _ error) {
	shapes, cells := map[string]string{}, map[string]string{}
	var table, column, kind, cqlType string
	err := c.rows(ctx, s.about("columns", "table_name, column_name, kind, type"), func() {
		if column == "cell" && kind == "regular" {
			cells[table] = unquote(cqlType)
		} else if kind != "regular" {
			shapes[table] += fmt.Sprintf("%s %s %s;", column, kind, cqlType)
		}
	}, &table, &column, &kind, &cqlType)
	for name, cell := range cells {
		udt, frozen := strings.CutPrefix(cell, "frozen<")
		switch {
		case shapes[name] != "part partition_key blob;row clustering blob;":
		case frozen:
			tables = append(tables, codec.Table{Name: name, Cell: strings.TrimSuffix(udt, ">")})
		case cell == "blob":
			tables = append(tables, codec.Table{Name: name})
		}
	}
	return tables, explain(err)
}

// hasTable looks for a table of any shape.
func (s *Store) hasTable(ctx context.Context, c *conn, table string) (found bool, _ error) {
	var name string
	err := c.rows(ctx, s.about("tables", "table_name"), func() { found = found || name == table }, &name)
	return found, explain(err)
}

// checkKeyspace fails if the keyspace is missing and may not be created.
func (s *Store) checkKeyspace(ctx context.Context, c *conn) (exists bool, _ error) {
	if err := c.rows(ctx, s.about("keyspaces", "keyspace_name"), func() { exists = true }, new(string)); err != nil {
		return false, explain(err)
	}
	if !exists && s.settings.replication == "" {
		return false, fmt.Errorf("cassandra: keyspace %q does not exist (names are case-sensitive); add replication=3 to the URL, or run: %s;",
			s.settings.keyspace, s.createKeyspace())
	}
	return exists, nil
}

func (s *Store) createKeyspace() string {
	return fmt.Sprintf(`CREATE KEYSPACE IF NOT EXISTS "%s" WITH replication = {'class': 'NetworkTopologyStrategy', %s}`,
		s.settings.keyspace, cmp.Or(s.settings.replication, "'replication_factor': 3"))
}

// Script implements [store.Scripter]. Until Schema or Lock has shown it the server's version,
// it gives the table options for Cassandra 5.0.
func (s *Store) Script(step codec.Step) string {
	cql := step.CQL(s.settings.keyspace)
	if step.Kind != codec.CreateTable {
		return cql
	}
	compaction := "UnifiedCompactionStrategy"
	if s.before5.Load() {
		compaction = "LeveledCompactionStrategy"
	}
	return cql + " WITH " + cmp.Or(strings.TrimRight(s.settings.TableOptions, "; \t\r\n"), fmt.Sprintf(
		"compression = {'class': 'ZstdCompressor', 'chunk_length_in_kb': 8}\n  AND compaction = {'class': '%s'}\n  AND gc_grace_seconds = %d",
		compaction, storeutil.Seconds(store.TombstoneLife)))
}
