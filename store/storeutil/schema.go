package storeutil

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lastgood/lastgood/codec"
)

// LeaseTable is the table in which the Cassandra store keeps its lock. No store
// lets a step take the name.
const LeaseTable = "lastgood_lease"

var (
	tableName = regexp.MustCompile(`^\w{1,48}$`)
	typeName  = regexp.MustCompile(`^[a-z0-9_]+_t$`)
	natives   = strings.Fields("ascii bigint blob boolean date decimal double float inet int " +
		"smallint text time timestamp timeuuid tinyint uuid varint")
)

// ValidName reports whether Cassandra takes name for a table or a keyspace.
func ValidName(name string) bool { return tableName.MatchString(name) }

// Apply returns the schema that step leads to, and leaves s unchanged. It fails
// with [store.ErrInvalid] if the step clashes with s, or if Cassandra would refuse
// it, so that a schema which works on one store works on all.
func Apply(s codec.Schema, step codec.Step) (codec.Schema, error) {
	next := Clone(s)
	var err error
	switch step.Kind {
	case codec.CreateType, codec.AddField:
		err = changeType(&next, step)
	case codec.CreateTable:
		err = createTable(&next, step.Table)
	default:
		err = invalid("unknown kind of step %d", step.Kind)
	}
	if err != nil {
		return s, err
	}
	Sort(next)
	return next, nil
}

// Clone returns a schema that shares no memory with s.
func Clone(s codec.Schema) codec.Schema {
	s.Types, s.Tables = slices.Clone(s.Types), slices.Clone(s.Tables)
	for i := range s.Types {
		s.Types[i].Fields = slices.Clone(s.Types[i].Fields)
	}
	return s
}

// Sort orders the types and the tables by name.
func Sort(s codec.Schema) {
	slices.SortFunc(s.Types, func(a, b codec.UDT) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Tables, func(a, b codec.Table) int { return cmp.Compare(a.Name, b.Name) })
}

// FindType returns the type of that name in s, or nil.
func FindType(s *codec.Schema, name string) *codec.UDT {
	if i := slices.IndexFunc(s.Types, func(t codec.UDT) bool { return t.Name == name }); i >= 0 {
		return &s.Types[i]
	}
	return nil
}

func createTable(s *codec.Schema, table codec.Table) error {
	i := slices.IndexFunc(s.Tables, func(t codec.Table) bool { return t.Name == table.Name })
	switch {
	case !ValidName(table.Name):
		return invalid("the table name %q must be 1 to 48 letters, digits and underscores", table.Name)
	case table.Name == LeaseTable:
		return invalid("the table name %q is reserved", table.Name)
	case table.Cell != "" && FindType(s, table.Cell) == nil:
		return invalid("table %q needs type %q, which does not exist", table.Name, table.Cell)
	case i < 0:
		s.Tables = append(s.Tables, table)
	case s.Tables[i] != table:
		return invalid("table %q already exists with cells of type %q", table.Name, cmp.Or(s.Tables[i].Cell, "blob"))
	}
	return nil
}

func changeType(s *codec.Schema, step codec.Step) error {
	name, fields := step.Type.Name, step.Type.Fields
	stored := FindType(s, name)
	switch {
	case !typeName.MatchString(name):
		return invalid("the type name %q must be lower-case letters, digits and underscores, and end in _t", name)
	case len(fields) == 0:
		return invalid("the step on type %q has no field", name)
	case step.Kind == codec.AddField && len(fields) > 1:
		return invalid("one step adds one field to type %q, not %d", name, len(fields))
	case step.Kind == codec.AddField && stored == nil:
		return invalid("type %q does not exist", name)
	case stored != nil && s.Has(step):
		return nil
	case step.Kind == codec.CreateType && stored != nil:
		return invalid("type %q already exists with other fields", name)
	case stored == nil:
		s.Types = append(s.Types, codec.UDT{Name: name})
		stored = &s.Types[len(s.Types)-1]
	}
	for _, f := range fields {
		if f.Name == "" || !utf8.ValidString(f.Name) {
			return invalid("a field name of type %q is empty or not UTF-8", name)
		}
		if i := slices.IndexFunc(stored.Fields, func(g codec.Field) bool { return g.Name == f.Name }); i >= 0 {
			return invalid("type %q already has a field %q, of type %s", name, f.Name, stored.Fields[i].Type)
		}
		uses, ok := parseType(f.Type)
		if !ok {
			return invalid("field %q of type %q: %q is not a frozen CQL type as Cassandra spells it", f.Name, name, f.Type)
		}
		for _, used := range uses {
			if FindType(s, used) == nil {
				return invalid("field %q of type %q needs type %q, which does not exist", f.Name, name, used)
			}
			if reaches(s, used, name, map[string]bool{}) {
				return invalid("field %q would make type %q contain itself", f.Name, name)
			}
		}
		stored.Fields = append(stored.Fields, f)
	}
	return nil
}

// reaches reports whether the type from is, or contains, the type to.
func reaches(s *codec.Schema, from, to string, seen map[string]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	t := FindType(s, from)
	return t != nil && slices.ContainsFunc(t.Fields, func(f codec.Field) bool {
		uses, _ := parseType(f.Type)
		return slices.ContainsFunc(uses, func(used string) bool { return reaches(s, used, to, seen) })
	})
}

// parseType returns the UDTs that a field's type names, and whether it is well spelled.
func parseType(spelling string) (uses []string, ok bool) {
	p := typeParser{rest: spelling}
	ok = p.anyType() && p.rest == ""
	return p.uses, ok
}

type typeParser struct {
	rest string
	uses []string
}

func (p *typeParser) skip(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

func (p *typeParser) word() string {
	end := strings.IndexAny(p.rest, "<>,")
	if end < 0 {
		end = len(p.rest)
	}
	word := p.rest[:end]
	p.rest = p.rest[end:]
	return word
}

func (p *typeParser) anyType() bool {
	if !p.skip("frozen<") {
		return slices.Contains(natives, p.word())
	}
	name := p.word()
	if !p.skip("<") {
		p.uses = append(p.uses, name)
		return typeName.MatchString(name) && p.skip(">")
	}
	arguments := 0
	for more := true; more; more = p.skip(", ") {
		if !p.anyType() {
			return false
		}
		arguments++
	}
	fits := name == "tuple" || name == "map" && arguments == 2 || (name == "list" || name == "set") && arguments == 1
	return fits && p.skip(">>")
}
