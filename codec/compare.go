package codec

import (
	"fmt"
	"strings"
)

// A difference is a reason why a reader cannot serve what a writer stored.
type difference struct {
	path    string
	problem string
	partial bool // it stops only the answers that hold a certain variant or a nil
}

func (d difference) String() string { return d.path + " " + d.problem }

// trail is a path that is spelled out only when it is needed.
type trail struct {
	parent *trail
	name   string
}

func (t *trail) String() string {
	const shown = 24
	path := ""
	for i := 0; t != nil; t, i = t.parent, i+1 {
		switch {
		case i == shown:
			return ".." + path
		case t.name == elementName || t.name == keyName:
			path = t.name + path
		case t.name != boxedName:
			path = "." + t.name + path
		}
	}
	return strings.TrimPrefix(path, ".")
}

// compare matches two layouts by field name, and reports each pair of types once.
func compare(writer, reader *shape) []difference {
	type visit struct {
		w, r    *shape
		path    *trail
		partial bool
	}
	var found []difference
	seen := map[[2]*shape]bool{}
	// Variants wait, so that a pair which is also met outside one is met there first.
	queue, variants := []visit{{w: writer, r: reader}}, []visit(nil)
	for len(queue)+len(variants) > 0 {
		if len(queue) == 0 {
			queue, variants = variants, nil
		}
		v := queue[0]
		queue = queue[1:]
		pair := [2]*shape{v.w, v.r}
		if v.w.kind != v.r.kind {
			found = append(found, difference{v.path.String(), fmt.Sprintf("was stored as %s and is now %s", v.w.kind, v.r.kind), v.partial})
			continue
		}
		if seen[pair] {
			continue
		}
		seen[pair] = true
		written, union := v.w.index(), v.r.kind == kindUnion
		for _, m := range v.r.members {
			path := &trail{v.path, m.name}
			i, known := written[m.name]
			switch {
			case m.shape == nil:
			case known && union:
				variants = append(variants, visit{v.w.members[i].shape, m.shape, path, true})
			case known:
				queue = append(queue, visit{v.w.members[i].shape, m.shape, path, v.partial})
				if v.w.members[i].nullable && !m.nullable {
					found = append(found, difference{path.String(), "could be nil and now cannot", true})
				}
			case !union && !m.optional:
				found = append(found, difference{path.String(), "is new, and not marked optional", v.partial})
			}
		}
		if union {
			read := v.r.index()
			for _, m := range v.w.members {
				if _, known := read[m.name]; !known && m.shape != nil {
					found = append(found, difference{(&trail{v.path, m.name}).String(), "is no longer a variant", true})
				}
			}
		}
	}
	return found
}
