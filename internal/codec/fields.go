package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// structure compiles the fields of a struct.
func (c *compiler) structure(n *node, rules []rule) {
	c.structs = append(c.structs, n)
	var named []bool
	c.collect(n, n.typ, 0, "", rules, false, &named)

	// A type's name stays out of a key, unless it is needed to tell two fields apart.
	required := func(f slot) bool { return f.embedded && !f.optional }
	if i := slices.IndexFunc(n.fields, required); c.key && i >= 0 && !slices.ContainsFunc(n.fields[i+1:], required) {
		n.fields[i].name = "(embedded)"
	}

	// Go tells ID from Id, and a field from the one that it shadows. All that
	// share a name give it up, so that none can be read as another.
	uses := map[string]int{}
	for _, f := range n.fields {
		uses[f.name]++
	}
	taken := map[string]bool{}
	for i := range n.fields {
		f := &n.fields[i]
		if uses[f.name] > 1 && !named[i] {
			f.name = f.step[1:]
		}
		if taken[f.name] {
			c.failf("two fields of %v have the stored name %q: rename one", n.typ, f.name)
		}
		taken[f.name] = true
		f.label = label(f.name)
	}
	if c.key {
		slices.SortFunc(n.fields, func(a, b slot) int { return strings.Compare(a.name, b.name) })
	}
}

// collect adds the fields of t, which is n's struct or one embedded in it.
func (c *compiler) collect(
	n *node,
	t reflect.Type,
	offset uintptr,
	prefix string,
	rules []rule,
	optional bool,
	named *[]bool,
) {
	rules = slices.Concat(c.rules[t], rules)
	for f := range t.Fields() {
		s, below, err := c.settle(f, rules)
		if err != nil {
			c.failf("%v.%s: %w", t, f.Name, err)
			continue
		}
		if f.Name == "_" && prefix == "" && n.name == "" {
			n.name = s.name
		}
		if f.Name == "_" {
			continue
		}
		s.optional = s.optional || optional
		step := prefix + "." + f.Name
		if !c.guardField(n, t, f, s, guard{offset: offset + f.Offset, step: step}) {
			continue
		}
		promotes := f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
		switch {
		case f.Anonymous && s.name == "" && s.encoding == nil && c.flattens(f.Type, below):
			c.collect(n, f.Type, offset+f.Offset, step, below, s.optional, named)
		default:
			*named = append(*named, s.name != "")
			value := c.node(f.Type, context{below, s.encoding})
			embedded := promotes && s.name == "" && s.encoding == nil && f.Type.Kind() == reflect.Pointer &&
				f.Type.Elem().NumField() > 0 && c.flattens(f.Type.Elem(), below)
			n.fields = append(n.fields, slot{
				op: value.op, offset: offset + f.Offset, node: value, name: cmp.Or(s.name, snake(f.Name)),
				optional: s.optional, embedded: embedded, owner: n.typ, step: step,
			})
		}
	}
}

// settle returns a field's settings, and the rules that go on below it.
func (c *compiler) settle(f reflect.StructField, rules []rule) (s settings, below []rule, err error) {
	if s, err = c.parseTag(f); err != nil {
		return s, nil, err
	}
	for _, r := range rules {
		switch {
		case r.path[0] != f.Name:
		case len(r.path) == 1:
			r.edit(&s)
		default:
			below = append(below, rule{r.id, r.path[1:], r.edit})
		}
	}
	if s.name != "" {
		err = checkName(s.name)
	}
	return s, below, err
}

// flattens reports whether an embedded t lends its fields to its parent, which
// keeps its Go name out of the stored form.
func (c *compiler) flattens(t reflect.Type, rules []rule) bool {
	if t.Kind() != reflect.Struct || c.leaf(t) != 0 || c.chosenFormat(t, nil) != nil {
		return false
	}
	return c.key || c.customised(t, context{rules: rules}) || opaqueFormat(t) == nil
}

// snake turns HTTPStatus into http_status, and UserIDs into user_ids.
func snake(name string) string {
	var b strings.Builder
	r := []rune(name)
	lower := func(i int) bool { return i < len(r) && unicode.IsLower(r[i]) }
	for i, c := range r {
		if i > 0 && unicode.IsUpper(c) && r[i-1] != '_' {
			plural := lower(i+1) && r[i+1] == 's' && !lower(i+2)
			if !unicode.IsUpper(r[i-1]) || lower(i+1) && !plural {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(c))
	}
	return b.String()
}
