package codec

import (
	"slices"
	"strings"
)

// A draft is a schema with the steps so far applied to it.
type draft struct {
	types  map[string][]Field
	tables map[string]Table
	steps  []Step
	madeBy map[column]int // the step that a type (with no field) or a field waits for
}

type column struct{ udt, field string }

func newDraft(s Schema) *draft {
	d := &draft{types: map[string][]Field{}, tables: map[string]Table{}, madeBy: map[column]int{}}
	for _, t := range s.Types {
		d.types[t.Name] = slices.Clone(t.Fields)
	}
	for _, t := range s.Tables {
		d.tables[t.Name] = t
	}
	return d
}

func (d *draft) apply(step Step) {
	switch name := step.Type.Name; step.Kind {
	case CreateType:
		d.types[name], d.madeBy[column{udt: name}] = slices.Clone(step.Type.Fields), len(d.steps)
	case AddField:
		f := step.Type.Fields[0]
		d.types[name], d.madeBy[column{name, f.Name}] = append(d.types[name], f), len(d.steps)
	case CreateTable:
		d.tables[step.Table.Name] = step.Table
	}
	d.steps = append(d.steps, step)
}

// undo takes back all but the first count steps.
func (d *draft) undo(count int) {
	for _, step := range slices.Backward(d.steps[count:]) {
		switch name := step.Type.Name; step.Kind {
		case CreateType:
			delete(d.types, name)
			delete(d.madeBy, column{udt: name})
		case AddField:
			d.types[name] = d.types[name][:len(d.types[name])-1]
			delete(d.madeBy, column{name, step.Type.Fields[0].Name})
		case CreateTable:
			delete(d.tables, step.Table.Name)
		}
	}
	d.steps = d.steps[:count]
}

func (d *draft) schema() Schema {
	var s Schema
	for name, fields := range d.types {
		s.Types = append(s.Types, UDT{name, fields})
	}
	for _, t := range d.tables {
		s.Tables = append(s.Tables, t)
	}
	s.sort()
	return s
}

// expand returns how many UDTs the server sees in udt once every use is
// expanded, and adds the same for each type that it uses to sizes.
func (d *draft) expand(udt string, sizes map[string]int) int {
	if size, ok := sizes[udt]; ok {
		return size
	}
	size := 1
	sizes[udt] = size
	for _, f := range d.types[udt] {
		if !strings.Contains(f.Type, "_t") {
			continue
		}
		for _, used := range udtName.FindAllString(f.Type, -1) {
			if used != timeName { // it counts as the scalar that it stands for
				size = min(size+d.expand(used, sizes), maxExpanded+1)
			}
		}
	}
	sizes[udt] = size
	return size
}

// splitType turns "frozen<map<text, int>>" into "map" and its two arguments.
func splitType(cql string) (head string, args []string) {
	if inner, ok := strings.CutPrefix(cql, "frozen<"); ok {
		cql = strings.TrimSuffix(inner, ">")
	}
	head, rest, ok := strings.Cut(cql, "<")
	if !ok {
		return head, nil
	}
	rest = strings.TrimSuffix(rest, ">")
	depth, start := 0, 0
	for i, c := range rest {
		switch {
		case c == '<':
			depth++
		case c == '>':
			depth--
		case c == ',' && depth == 0:
			args, start = append(args, strings.TrimSpace(rest[start:i])), i+1
		}
	}
	return head, append(args, strings.TrimSpace(rest[start:]))
}

// holds reports whether a field of type cql can hold s, given that a UDT can
// gain fields. A blob holds the bytes of anything that has parts.
func (d *draft) holds(cql string, s *shape) bool {
	if !s.composite() {
		return cql == s.cql
	}
	head, args := splitType(cql)
	switch {
	case cql == "blob":
		return true
	case s.named():
		return !s.opaque && head != timeName && d.types[head] != nil
	case head != s.kind || len(args) != len(s.members):
		return false
	}
	for i, m := range s.members {
		if !d.holds(args[i], m.shape) {
			return false
		}
	}
	return true
}
