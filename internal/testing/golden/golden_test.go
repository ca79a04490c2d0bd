package golden

import (
	"bytes"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/internal/testing/localnode"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

// The stores are written and read under fake time, so they never grow old.

var generate = flag.Bool("generate", false, "write the golden stores that do not exist yet")

const (
	sqliteFile = "testdata/format1/sqlite.db"
	schemaFile = "testdata/format1/cassandra-schema.cql"
	rowsFile   = "testdata/format1/cassandra-rows.txt"
)

func wanted(t *testing.T, path string) bool {
	if _, err := os.Stat(path); !*generate || !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	testrig.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	return true
}

func TestTheEmbeddedStoreOfFormat1OpensWhole(t *testing.T) {
	inBubble := func(path string, use func(*testing.T, func() store.Store)) {
		synctest.Test(t, func(t *testing.T) { use(t, func() store.Store { return teststore.Open(t, path) }) })
	}
	if wanted(t, sqliteFile) {
		path := teststore.SQLite(t)
		inBubble(path, writeFormat1)
		copyFile(t, sqliteFile, path)
	}
	path := teststore.SQLite(t)
	copyFile(t, path, sqliteFile)
	inBubble(path, readFormat1)
}

func copyFile(t *testing.T, to, from string) {
	testrig.Check(t, os.WriteFile(to, testrig.Must(os.ReadFile(from)), 0o644))
}

func TestTheCassandraStoreOfFormat1OpensWhole(t *testing.T) {
	inBubble := func(location string, use func(*testing.T, func() store.Store)) {
		db := teststore.ForBubbles(t, location)
		synctest.Test(t, func(t *testing.T) { use(t, func() store.Store { return db }) })
	}
	if wanted(t, rowsFile) {
		location := teststore.Cassandra(t)
		inBubble(location, writeFormat1)
		dump(t, location)
	}
	location := teststore.Cassandra(t)
	load(t, location)
	inBubble(location, readFormat1)
}

// raw is a column's bytes as the server has them. As JSON, a cell would come back
// with other bytes, and fail its checksum.
type raw []byte

func (r raw) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return r, nil }

func (r *raw) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*r = bytes.Clone(data)
	return nil
}

// placeholder stands for the keyspace in the schema's file.
const placeholder = "golden"

// connect returns a plain client, so that no row passes through the store's code.
func connect(t *testing.T, location string) (session *gocql.Session, keyspace string) {
	session = testrig.Must(localnode.Session(location))
	t.Cleanup(session.Close)
	path, _, _ := strings.Cut(location, "?")
	return session, path[strings.LastIndex(path, "/")+1:]
}

// dump writes the schema, and a line for each live row: its table, partition,
// row, stamp and cell.
func dump(t *testing.T, location string) {
	session, keyspace := connect(t, location)
	schema := testrig.Must(teststore.Open(t, location).Schema(t.Context()))
	var statements, lines bytes.Buffer
	for _, step := range schema.Steps() {
		fmt.Fprintf(&statements, "%s;\n", step.CQL(placeholder))
	}
	for _, table := range schema.Tables {
		rows := session.Query(fmt.Sprintf(`SELECT "part", "row", WRITETIME("cell"), "cell" FROM %q.%q`, keyspace, table.Name)).Iter()
		var part, row, cell raw
		for stamp := int64(0); rows.Scan(&part, &row, &stamp, &cell); {
			fmt.Fprintf(&lines, "%s 0x%x 0x%x %d 0x%x\n", table.Name, []byte(part), []byte(row), stamp, []byte(cell))
		}
		testrig.Check(t, rows.Close())
	}
	testrig.Check(t, errors.Join(os.WriteFile(schemaFile, statements.Bytes(), 0o644), os.WriteFile(rowsFile, lines.Bytes(), 0o644)))
}

func load(t *testing.T, location string) {
	session, keyspace := connect(t, location)
	// Taking the lock creates the keyspace.
	testrig.Check(t, testrig.Must(teststore.Open(t, location).Lock(t.Context())).Unlock(t.Context()))
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(string(testrig.Must(os.ReadFile(schemaFile)))), ";"), ";") {
		testrig.Check(t, session.Query(strings.ReplaceAll(statement, `"`+placeholder+`".`, `"`+keyspace+`".`)).Exec())
	}
	blob := func(text string) raw {
		return append(raw{}, testrig.Must(hex.DecodeString(strings.TrimPrefix(text, "0x")))...)
	}
	for line := range strings.Lines(string(testrig.Must(os.ReadFile(rowsFile)))) {
		var table, part, row, cell string
		var stamp int64
		testrig.Must(fmt.Sscan(line, &table, &part, &row, &stamp, &cell))
		insert := fmt.Sprintf(`UPDATE %q.%q USING TIMESTAMP ? SET "cell" = ? WHERE "part" = ? AND "row" = ?`, keyspace, table)
		testrig.Check(t, session.Query(insert, stamp, blob(cell), blob(part), blob(row)).Exec())
	}
}
