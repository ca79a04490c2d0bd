package codec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// create returns the CQL type for a path that has none yet, and plans the UDTs
// that it needs. A struct is a UDT if all of it fits in the schema. One at the
// top of a value always is, so that cqlsh shows at least its fields.
func (b *migrator) create(s *shape, path *trail, fallback string, top bool) string {
	if s.cql == timeCQL && b.types[timeName] == nil {
		b.apply(Step{Kind: CreateType, Type: UDT{timeName, slices.Clone(timeUDT.Fields)}})
	}
	if !s.composite() {
		return s.cql
	}
	if s.opaque || b.open[s] {
		return "blob"
	}
	if s.named() && !top && !b.fits(s) {
		b.notes = append(b.notes, fmt.Sprintf("%s is stored as a blob, since the type is too large for a schema", path))
		return "blob"
	}
	b.open[s] = true
	defer delete(b.open, s)
	if !s.named() {
		return collection(s, func(m member) string { return b.create(m.shape, &trail{path, m.name}, fallback, top) })
	}

	name := cmp.Or(s.name, stem(fallback), "struct")
	b.used[name+"_t"] = 1
	b.uses += b.weight
	var fields []Field
	taken := map[string]bool{}
	for _, m := range s.members {
		column := columnName(m.name)
		for n := 2; taken[column]; n++ {
			column = numbered(columnName(m.name), n)
		}
		taken[column] = true
		fields = append(fields, Field{column, b.create(m.shape, &trail{path, m.name}, m.name, false)})
	}
	if fields == nil {
		fields = []Field{placeholder}
	}
	return "frozen<" + b.declare(name, fields) + ">"
}

// declare returns the name of a UDT with exactly these fields. A type that
// finds its name taken is named after its table too, so that the search does
// not grow with the number of methods.
func (b *migrator) declare(stem string, fields []Field) string {
	for n := 0; ; n++ {
		name := stem + "_t"
		if n > 0 {
			name = numbered(b.table+"_"+stem, n) + "_t"
		}
		if name == timeName || name == b.cell {
			continue
		}
		existing := b.types[name]
		if existing == nil {
			b.apply(Step{Kind: CreateType, Type: UDT{name, fields}})
			return name
		}
		missing := func(f Field) bool { return !slices.Contains(existing, f) }
		if len(existing) == len(fields) && !slices.ContainsFunc(fields, missing) && !b.leadsBack(name) {
			return name
		}
	}
}

// leadsBack reports whether using udt here would make a type contain itself.
func (b *migrator) leadsBack(udt string) bool {
	reached := map[string]int{}
	b.expand(udt, reached)
	return slices.ContainsFunc(b.parents, func(parent string) bool { return reached[parent] > 0 })
}

// measure takes the size of the table's type, before udt gains a field.
func (b *migrator) measure(udt string) {
	b.used = map[string]int{}
	b.uses = b.expand(b.cell, b.used) - 1
	delete(b.used, b.cell)

	// What the table would lose without the UDT is its size times its uses.
	without := b.expand(b.cell, map[string]int{udt: 0})
	b.weight = max(1, (b.uses+1-without)/b.expand(udt, map[string]int{}))
}

// fits reports whether the table has room for all the UDTs of s.
func (b *migrator) fits(s *shape) bool {
	used, uses := maps.Clone(b.used), b.uses
	var walk func(s *shape) bool
	walk = func(s *shape) bool {
		if !s.composite() || s.opaque || b.open[s] {
			return true
		}
		if s.named() {
			used[cmp.Or(s.name, s.goType)+"_t"] = 1
			if uses += b.weight; uses > maxExpanded || len(used) > maxTypes {
				return false
			}
		}
		b.open[s] = true
		defer delete(b.open, s)
		return !slices.ContainsFunc(s.members, func(m member) bool { return !walk(m.shape) })
	}
	return walk(s)
}
