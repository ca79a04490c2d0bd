package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Catalog is all that a plan knows of a store. The zero Catalog is an empty store.
type Catalog struct {
	Schema Schema
	// Releases lists what each table has been written with, oldest first.
	Releases map[string][]Release
}

// Release is one pair of layouts that a table has been written with.
type Release struct {
	Key   *Layout `json:"key"`
	Value *Layout `json:"value"` // of the stored bytes
}

func (r Release) same(other Release) bool {
	return r.Key.id == other.Key.id && r.Value.id == other.Value.id
}

// catalogFormat is the version of a catalogue's text.
const catalogFormat = 1

type savedCatalog struct {
	Format int                   `json:"format"`
	Types  map[string][]string   `json:"types"` // "name type", in stored order
	Tables map[string]savedTable `json:"tables"`
}

type savedTable struct {
	Cell     string    `json:"cell"`
	Releases []Release `json:"releases"`
}

// MarshalText returns the catalogue as indented JSON, the same for equal
// catalogues, and made to be committed and compared line by line.
func (c Catalog) MarshalText() ([]byte, error) {
	saved := savedCatalog{catalogFormat, map[string][]string{}, map[string]savedTable{}}
	for _, t := range c.Schema.Types {
		for _, f := range t.Fields {
			saved.Types[t.Name] = append(saved.Types[t.Name], f.Name+" "+f.Type)
		}
	}
	for _, t := range c.Schema.Tables {
		saved.Tables[t.Name] = savedTable{t.Cell, c.Releases[t.Name]}
	}
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	e.SetIndent("", " ")
	err := e.Encode(saved)
	return text.Bytes(), err
}

// UnmarshalText reads what MarshalText wrote.
func (c *Catalog) UnmarshalText(text []byte) error {
	var saved savedCatalog
	// Some editors start a file with a byte order mark.
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &saved); err != nil {
		return fmt.Errorf("codec: not a catalogue: %w", err)
	}
	if saved.Format != catalogFormat {
		return fmt.Errorf(
			"codec: the catalogue has format %d, and this release reads format %d",
			saved.Format,
			catalogFormat,
		)
	}
	out := Catalog{Releases: map[string][]Release{}}
	for name, fields := range saved.Types {
		t := UDT{Name: name}
		for _, f := range fields {
			field, cql, ok := strings.Cut(f, " ")
			if !ok {
				return fmt.Errorf("codec: not a catalogue: the field %q of %s has no type", f, name)
			}
			t.Fields = append(t.Fields, Field{field, cql})
		}
		out.Schema.Types = append(out.Schema.Types, t)
	}
	for name, t := range saved.Tables {
		if slices.ContainsFunc(t.Releases, func(r Release) bool { return r.Key == nil || r.Value == nil }) {
			return fmt.Errorf("codec: not a catalogue: a release of %s lacks its key or its value", name)
		}
		out.Schema.Tables = append(out.Schema.Tables, Table{name, t.Cell})
		if len(t.Releases) > 0 {
			out.Releases[name] = t.Releases
		}
	}
	out.Schema.sort()
	*c = out
	return nil
}

func (s Schema) sort() {
	slices.SortFunc(s.Types, func(a, b UDT) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Tables, func(a, b Table) int { return strings.Compare(a.Name, b.Name) })
}

// Steps returns the steps that create the whole schema: each type after those
// that it uses, and then the tables.
func (s Schema) Steps() []Step {
	waiting := make(map[string]UDT, len(s.Types))
	for _, t := range s.Types {
		waiting[t.Name] = t
	}
	var steps []Step
	var create func(name string)
	create = func(name string) {
		t, ok := waiting[name]
		if !ok {
			return
		}
		delete(waiting, name)
		for _, f := range t.Fields {
			for _, used := range udtName.FindAllString(f.Type, -1) {
				create(used)
			}
		}
		steps = append(steps, Step{Kind: CreateType, Type: t})
	}
	for _, t := range s.Types {
		create(t.Name)
	}
	for _, t := range s.Tables {
		steps = append(steps, Step{Kind: CreateTable, Table: t})
	}
	return steps
}
