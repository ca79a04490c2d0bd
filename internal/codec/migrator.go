package codec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Past either limit, the new parts of a method's type are blobs. The server
// expands a type at every use, and writes the result into each data file.
const (
	maxTypes    = 32
	maxExpanded = 500
)

// placeholder stands in a UDT that has no field yet, since CQL has no empty ones.
var placeholder = Field{"empty", "boolean"}

// A migrator finds or makes the stored type of each path of one method.
//
// The schema says which type a path has. The table's earlier layouts say which
// field of that type each name was stored in, since a field's place in a layout
// is its place in the UDT.
type migrator struct {
	*draft
	table string
	cell  string // its UDT
	needs map[int]bool
	notes []string
	errs  []error

	open    map[*shape]bool // the types on the way here: to meet one again is recursion
	parents []string        // the UDTs on the way here, which no new field may lead back to
	used    map[string]int  // the UDTs of this table
	uses    int             // their number once expanded
	weight  int             // how often the table uses the UDT that is gaining a field
}

func (b *migrator) bindTable(value *Layout, past []Release) *Binding {
	table, exists := b.tables[b.table]
	isEnvelope := func(name string) bool {
		fields := b.types[name]
		return len(fields) > len(envelope) && slices.Equal(fields[:len(envelope)], envelope)
	}
	if exists && !isEnvelope(table.Cell) {
		b.errs = append(
			b.errs,
			fmt.Errorf("the table %s exists and does not hold answers; give the method another name", b.table),
		)
		return nil
	}
	for i := 1; !exists; i++ {
		table = Table{b.table, numbered(b.table+"_cell", i) + "_t"}
		if b.types[table.Cell] == nil || isEnvelope(table.Cell) {
			break
		}
	}

	b.cell = table.Cell
	b.measure(table.Cell)
	if b.types[table.Cell] == nil {
		m := value.root.members[0]
		field := Field{m.name, b.create(m.shape, &trail{name: m.name}, b.table, true)}
		b.apply(Step{Kind: CreateType, Type: UDT{table.Cell, append(slices.Clone(envelope), field)}})
	}
	var old []*shape
	for _, r := range past {
		old = append(old, r.Value.root)
	}
	stored, mv := b.bindFields(value.root, table.Cell, len(envelope), old, nil)
	if !exists {
		b.needs[len(b.steps)] = true
		b.apply(Step{Kind: CreateTable, Table: table})
	}
	if mv == nil {
		return &Binding{layout: value}
	}
	return &Binding{newLayout(stored), mv}
}

func numbered(name string, i int) string {
	if i == 1 {
		return name
	}
	return name + "_" + strconv.Itoa(i)
}

// columnName is the CQL name that a field has unless it is taken.
func columnName(name string) string { return strings.ToLower(strings.ReplaceAll(name, ".", "_")) }

// bind returns s as it is stored in a field of type cql, and how to get there.
// old is what earlier releases stored in that field.
func (b *migrator) bind(s *shape, cql string, old []*shape, path *trail) (*shape, *move) {
	if s.cql == timeCQL {
		b.need(column{udt: timeName})
	}
	if !s.composite() || cql == "blob" {
		return s, nil
	}
	if !b.open[s] {
		b.open[s] = true
		defer delete(b.open, s)
	}
	old = slices.DeleteFunc(slices.Clone(old), func(o *shape) bool { return o.kind != s.kind })
	head, args := splitType(cql)
	if s.named() {
		return b.bindFields(s, head, 0, old, path)
	}
	stored := &shape{kind: s.kind, members: slices.Clone(s.members)}
	mv := &move{collection: s.kind != kindBox, sources: len(s.members)}
	for i, m := range s.members {
		var inner []*shape
		for _, o := range old {
			inner = append(inner, o.members[i].shape)
		}
		p := part{source: i}
		stored.members[i].shape, p.move = b.bind(m.shape, args[i], inner, &trail{path, m.name})
		mv.parts = append(mv.parts, p)
	}
	return unlessSame(s, stored, mv)
}

func unlessSame(s, stored *shape, mv *move) (*shape, *move) {
	for i, p := range mv.parts {
		if p.source != i || p.move != nil {
			return stored, mv
		}
	}
	return s, nil
}

// bindFields gives each member of s a field of udt, after the first skip.
func (b *migrator) bindFields(s *shape, udt string, skip int, old []*shape, path *trail) (*shape, *move) {
	if slices.Contains(b.parents, udt) {
		b.errs = append(b.errs, fmt.Errorf("the stored type %s contains itself, so the catalogue is damaged", udt))
		return s, nil
	}
	b.need(column{udt: udt})
	b.parents = append(b.parents, udt)
	defer func() { b.parents = b.parents[:len(b.parents)-1] }()

	// What this path has stored, by name and then by place.
	before, owner := map[string]map[int][]*shape{}, map[int]string{}
	for _, o := range old {
		for i, m := range o.members {
			if fields := b.types[udt][skip:]; m.shape != nil && i < len(fields) &&
				strings.HasPrefix(fields[i].Name, columnName(m.name)) && b.holds(fields[i].Type, m.shape) {
				if before[m.name] == nil {
					before[m.name] = map[int][]*shape{}
				}
				before[m.name][i], owner[i] = append(before[m.name][i], m.shape), m.name
			}
		}
	}

	stored, mv := &shape{kind: s.kind, zeros: s.zeros, skipped: s.skipped}, &move{sources: len(s.members)}
	for source, m := range s.members {
		at := &trail{path, m.name}
		free := func(i int) bool { return i >= len(mv.parts) || mv.parts[i].source < 0 }
		places := slices.Sorted(maps.Keys(before[m.name]))
		var place int
		fits := func(i int) bool { return free(i) && b.holds(b.types[udt][skip+i].Type, m.shape) }
		switch i := slices.IndexFunc(places, fits); {
		case i >= 0:
			place = places[i]
		case len(places) > 0 && !hasChosenEncoding(m.shape, 0):
			b.refuse(s, m, udt, b.types[udt][skip+places[0]])
			continue
		default:
			place = b.place(m, udt, skip, at, func(i int) bool { return free(i) && owner[i] == "" })
		}
		field := b.types[udt][skip+place]
		b.need(column{udt, field.Name})
		for len(mv.parts) <= place {
			mv.parts, stored.members = append(mv.parts, part{source: -1}), append(stored.members, member{})
		}
		stored.members[place], mv.parts[place].source = m, source
		stored.members[place].shape, mv.parts[place].move = b.bind(m.shape, field.Type, before[m.name][place], at)
	}
	return unlessSame(s, stored, mv)
}

func (b *migrator) need(c column) {
	if step, pending := b.madeBy[c]; pending {
		b.needs[step] = true
	}
}

// hasChosenEncoding tells a field that was given another encoding from one whose
// type has changed. The first is how a value that could not be stored is fixed,
// so it gets a new field and is not refused.
func hasChosenEncoding(s *shape, depth int) bool {
	if !s.composite() || s.named() || depth > maxTypes {
		return s.chosen
	}
	return slices.ContainsFunc(s.members, func(m member) bool { return hasChosenEncoding(m.shape, depth+1) })
}

// place returns a field for a name that is new to this path: the one of that
// name if it fits, as when the type is shared or was made by hand, or a new one.
func (b *migrator) place(m member, udt string, skip int, path *trail, free func(int) bool) int {
	for n := 1; ; n++ {
		name := numbered(columnName(m.name), n)
		i := slices.IndexFunc(b.types[udt], func(f Field) bool { return f.Name == name })
		if i >= skip && free(i-skip) && b.holds(b.types[udt][i].Type, m.shape) {
			return i - skip
		}
		if i < 0 {
			if n > 1 {
				b.notes = append(
					b.notes,
					fmt.Sprintf("%s is stored in %s as %s, since its own name is taken", path, udt, name),
				)
			}
			if m.shape.composite() {
				b.measure(udt)
			}
			field := Field{name, b.create(m.shape, path, m.name, path.parent == nil)}
			b.apply(Step{Kind: AddField, Type: UDT{udt, []Field{field}}})
			return len(b.types[udt]) - 1 - skip
		}
	}
}

func (b *migrator) refuse(parent *shape, m member, udt string, field Field) {
	name := columnName(m.name) + "_v2"
	fix := fmt.Sprintf(
		"give it a new stored name with the tag `lastgood:%q` or the override codec.Rename[%s](%q, %q)",
		name,
		m.owner,
		m.goName,
		name,
	)
	switch {
	case parent.kind == kindUnion:
		fix = fmt.Sprintf("declare the variant under a new name, such as %q", name)
	case m.owner == "":
		fix = "give the method a new table"
	}
	err := &ChangeError{
		Type:   udt,
		Field:  field.Name,
		GoType: parent.goType,
		Old:    field.Type,
		New:    spell(m.shape, 0),
		Fix:    fix,
	}
	if !slices.ContainsFunc(b.errs, func(e error) bool { return e.Error() == err.Error() }) {
		b.errs = append(b.errs, err)
	}
}

// spell returns the CQL type that s would have in an empty store.
func spell(s *shape, depth int) string {
	switch {
	case !s.composite():
		return s.cql
	case s.opaque || depth > maxTypes:
		return "blob"
	case s.named():
		return "frozen<" + cmp.Or(s.name, "struct") + "_t>"
	}
	return collection(s, func(m member) string { return spell(m.shape, depth+1) })
}

func collection(s *shape, spell func(member) string) string {
	args := make([]string, len(s.members))
	for i, m := range s.members {
		args[i] = spell(m)
	}
	return "frozen<" + s.kind + "<" + strings.Join(args, ", ") + ">>"
}
