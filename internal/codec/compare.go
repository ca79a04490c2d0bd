package codec

import (
	"fmt"
	"maps"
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

// match maps the names of the reader's members to the writer's places.
//
// An embedded pointer is renamed with its struct. So if each side has just one
// that the other lacks, and their fields have the same names, they are one field.
func match(writer, reader *shape) map[string]int {
	written := writer.index()
	w, r := soleEmbedded(writer, reader.index()), soleEmbedded(reader, written)
	if w != nil && r != nil && w.optional == r.optional &&
		maps.EqualFunc(w.shape.index(), r.shape.index(), func(int, int) bool { return true }) {
		written[r.name] = written[w.name]
	}
	return written
}

// soleEmbedded returns the embedded member of s that other lacks, if there is exactly one.
func soleEmbedded(s *shape, other map[string]int) (sole *member) {
	for i, m := range s.members {
		if _, shared := other[m.name]; m.embedded && m.shape != nil && !shared {
			if sole != nil {
				return nil
			}
			sole = &s.members[i]
		}
	}
	return sole
}

// unproven lists the fields that the reader cannot store, and would give out as
// zero though the writer did not find them so.
func unproven(writer, reader *shape, path *trail, partial bool) (found []difference) {
	checked := map[string]int{}
	for _, z := range writer.zeros {
		checked[z.Name]++
	}
	written, read := writer.index(), reader.index()
	for _, z := range reader.zeros {
		_, stored := written[z.Name]
		_, namesake := read[z.Name] // as ID is of id
		switch at := (&trail{path, z.Name}); {
		case checked[z.Name] > 0:
			checked[z.Name]--
		case stored && !namesake:
			found = append(found, difference{at.String(), "was stored and now cannot be", partial})
		case !z.Optional:
			found = append(found, difference{at.String(), "is new, and neither skipped nor marked optional", partial})
		}
	}
	return found
}

// compare matches two layouts by field name, and reports each pair of types once.
func compare(writer, reader *shape) []difference {
	type visit struct {
		w, r    *shape
		path    *trail
		partial bool
	}
	var found []difference
	var gained, lost []change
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
			found = append(
				found,
				difference{v.path.String(), fmt.Sprintf("was stored as %s and is now %s", v.w.kind, v.r.kind), v.partial},
			)
			continue
		}
		if seen[pair] {
			continue
		}
		seen[pair] = true
		written, union := match(v.w, v.r), v.r.kind == kindUnion
		newChoice := false // one of a struct's is enough to name the loss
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
			case m.alternative && !newChoice:
				newChoice = true
				found = append(
					found,
					difference{path.String(), "is a new choice, which an answer with none set may have had", true},
				)
			}
		}
		if !union {
			gained = append(gained, gainedFields(v.w, v.r, written, v.path, v.partial)...)
			lost = append(lost, lostFields(v.w, v.r, written, v.path, v.partial)...)
		}
		found = append(found, unproven(v.w, v.r, v.path, v.partial)...)
		if union {
			read := v.r.index()
			for _, m := range v.w.members {
				if _, known := read[m.name]; !known && m.shape != nil {
					found = append(found, difference{(&trail{v.path, m.name}).String(), "is no longer a variant", true})
				}
			}
		}
	}
	return append(found, possibleRenames(gained, lost)...)
}
