package codec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Schema is the set of types and tables that a store holds.
type Schema struct {
	Types  []UDT
	Tables []Table
}

// UDT is a CQL user-defined type. Its name consists of lower-case letters,
// digits and underscores, and ends in "_t": Cassandra cannot restart once it
// holds a type that is named like a built-in one.
type UDT struct {
	Name   string
	Fields []Field // in stored order
}

// Field is one field of a [UDT].
type Field struct {
	Name string
	// Type is spelled as in Cassandra's system_schema.types, with every
	// collection and UDT frozen: "frozen<map<text, frozen<user_t>>>".
	Type string
}

// Table maps a partition and a row, both blobs, to one cell.
type Table struct {
	Name string
	Cell string // the name of the cell's UDT; empty for a blob
}

// StepKind says what a [Step] does.
type StepKind int

// The kinds of [Step].
const (
	CreateType StepKind = iota + 1
	AddField
	CreateTable
)

// Step is one change to a [Schema]. No step removes or changes anything.
type Step struct {
	Kind  StepKind
	Type  UDT   // CreateType: the whole type. AddField: its name and the one new field.
	Table Table // CreateTable
}

// CQL returns the step as one statement, with no final semicolon and no table
// options. An empty keyspace leaves the name unqualified.
func (s Step) CQL(keyspace string) string {
	prefix := ""
	if keyspace != "" {
		prefix = quote(keyspace) + "."
	}
	fields := make([]string, len(s.Type.Fields))
	for i, f := range s.Type.Fields {
		fields[i] = quote(f.Name) + " " + udtName.ReplaceAllStringFunc(f.Type, quote)
	}
	switch s.Kind {
	case CreateType:
		return fmt.Sprintf(
			"CREATE TYPE IF NOT EXISTS %s%s (\n  %s\n)",
			prefix,
			quote(s.Type.Name),
			strings.Join(fields, ",\n  "),
		)
	case AddField:
		return fmt.Sprintf("ALTER TYPE %s%s ADD %s", prefix, quote(s.Type.Name), strings.Join(fields, ""))
	default:
		cell := "blob"
		if s.Table.Cell != "" {
			cell = "frozen<" + quote(s.Table.Cell) + ">"
		}
		return fmt.Sprintf(
			"CREATE TABLE IF NOT EXISTS %s%s (\n  \"part\" blob,\n  \"row\" blob,\n  \"cell\" %s,\n  PRIMARY KEY (\"part\", \"row\")\n)",
			prefix,
			quote(s.Table.Name),
			cell,
		)
	}
}

// Has reports whether the schema already shows the effect of step.
func (s Schema) Has(step Step) bool {
	if step.Kind == CreateTable {
		return slices.Contains(s.Tables, step.Table)
	}
	return slices.ContainsFunc(s.Types, func(t UDT) bool {
		missing := func(f Field) bool { return !slices.Contains(t.Fields, f) }
		return t.Name == step.Type.Name && !slices.ContainsFunc(step.Type.Fields, missing)
	})
}

var udtName = regexp.MustCompile(`\b\w+_t\b`)

func quote(identifier string) string {
	return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"`
}
