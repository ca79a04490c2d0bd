package cassandra

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// A table holds the statements for one table at one version of its types. Each
// ends in a tag that names the version, so that neither the driver nor the
// server can take it for one that was prepared against other types.
type table struct {
	name, version string

	put, deleteRow, deletePartition, deleteFrom, deleteBetween string
	get, getRows, getPartitions, scanFrom, scanBetween         string

	gatherer    gatherer
	largestCell atomic.Int64 // of late; sets the size of a scan's pages
	doubted     atomic.Int64 // when a node first refused a cell's fields, in Unix seconds
}

func (s *Store) newTable(name, version, salt string) *table {
	cql := func(format string) string {
		return fmt.Sprintf(format+" /* lastgood %s%s */", s.qualified(name), version, salt)
	}
	const (
		remove = `DELETE FROM %s USING TIMESTAMP ? WHERE "part" = ?`
		read   = `SELECT "row", WRITETIME("cell"), "cell" FROM %s WHERE "part" = ?`
	)
	t := &table{
		name: name, version: version,
		// Unlike INSERT, UPDATE writes no row marker: an answer is one cell and nothing else.
		put:             cql(`UPDATE %s USING TIMESTAMP ? AND TTL ? SET "cell" = ? WHERE "part" = ? AND "row" = ?`),
		deletePartition: cql(remove),
		deleteRow:       cql(remove + ` AND "row" = ?`),
		deleteFrom:      cql(remove + ` AND "row" >= ?`),
		deleteBetween:   cql(remove + ` AND "row" >= ? AND "row" < ?`),
		get:             cql(read + ` AND "row" = ?`),
		getRows:         cql(read + ` AND "row" IN ?`),
		getPartitions:   cql(`SELECT "part", WRITETIME("cell"), "cell" FROM %s WHERE "part" IN ? AND "row" = ?`),
		scanFrom:        cql(read + ` AND "row" >= ?`),
		scanBetween:     cql(read + ` AND "row" >= ? AND "row" < ?`),
	}
	t.gatherer.open = map[node]*gathering{}
	t.largestCell.Store(pageBytes / 64)
	return t
}

// qualified needs no escaping: keyspaces and tables are letters, digits and underscores.
func (s *Store) qualified(table string) string {
	return `"` + s.settings.keyspace + `"."` + table + `"`
}

func (s *Store) known(name string) *table {
	t, _ := s.tables.Load(name)
	known, _ := t.(*table)
	return known
}

// table returns the connection and the statements for a table.
func (s *Store) table(ctx context.Context, name string) (*conn, *table, error) {
	c, err := s.connection(ctx)
	if err != nil {
		return nil, nil, err
	}
	t := s.known(name)
	if t == nil {
		t, err = s.reload(ctx, c, name)
	}
	return c, t, err
}

// reload reads the schema for the sake of one table. Concurrent callers share a read.
func (s *Store) reload(ctx context.Context, c *conn, name string) (*table, error) {
	// The read that a caller joins may have begun before the table was made; the next cannot have.
	for range 2 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case result := <-s.relearn.DoChan("", func() (any, error) { return s.readSchema(s.life, c) }):
			if result.Err != nil {
				return nil, result.Err
			}
			if t := s.known(name); t != nil && slices.ContainsFunc(result.Val.(codec.Schema).Tables, func(t codec.Table) bool { return t.Name == name }) {
				return t, nil
			}
		}
	}
	s.tables.Delete(name)
	return nil, storeutil.NoTable(name)
}

// learn brings the statements up to date with a schema.
func (s *Store) learn(schema codec.Schema) {
	versions := map[string]string{}
	for _, t := range schema.Tables {
		version := typeVersion(&schema, t.Cell, versions)
		if known := s.known(t.Name); known == nil || known.version != version {
			s.tables.Store(t.Name, s.newTable(t.Name, version, ""))
		}
	}
}

var typeWords = regexp.MustCompile(`\w+`)

// typeVersion is a digest of a type and all the types in it.
func typeVersion(schema *codec.Schema, name string, memo map[string]string) string {
	if memo[name] == "" {
		memo[name] = name // a field may not refer to its own type, but a schema is outside input
		digest := fnv.New64a()
		if t := storeutil.FindType(schema, name); t != nil {
			for _, f := range t.Fields {
				fmt.Fprintf(digest, "%q %s ", f.Name, f.Type)
				for _, word := range typeWords.FindAllString(f.Type, -1) {
					_, _ = io.WriteString(digest, typeVersion(schema, word, memo))
				}
			}
		}
		memo[name] = fmt.Sprintf("%x", digest.Sum64())
	}
	return memo[name]
}

// lagLimit is how long a node may be behind with the schema before a cell that
// it refuses is blamed instead.
const lagLimit = 60

// diagnose looks into a refusal that may come from a change of schema. It returns
// the statements with which to try again, or else the error to report.
func (s *Store) diagnose(ctx context.Context, c *conn, t *table, refusal error) (*table, error) {
	if !errors.Is(refusal, errUnknownTable) && !errors.Is(refusal, errUnknownField) {
		return nil, refusal
	}
	fresh, err := s.reload(ctx, c, t.name)
	if err != nil || fresh != t || errors.Is(refusal, errUnknownTable) {
		return fresh, err
	}
	// The types have not changed, so the server may have prepared the statement
	// just as they did. A new tag makes it prepare again.
	now := time.Now().Unix()
	t.doubted.CompareAndSwap(0, now)
	if now-t.doubted.Load() > lagLimit {
		t.doubted.Store(0)
		return nil, fmt.Errorf("%w: %w", store.ErrInvalid, refusal)
	}
	fresh = s.newTable(t.name, t.version, fmt.Sprint(" ", now/10))
	fresh.doubted.Store(t.doubted.Load())
	s.tables.CompareAndSwap(t.name, t, fresh)
	return fresh, nil
}
