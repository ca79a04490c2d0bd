package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"reflect"
)

// A guard refuses the values in which a field is set that must not, or cannot, be stored.
type guard struct {
	offset       uintptr
	typ          reflect.Type
	step         string
	problem, fix string
	name         string // that it would be stored under
	optional     bool
	// unlisted keeps the guard out of the layout, so that answers which were
	// stored without it are still served.
	unlisted bool
	refuses  func(reflect.Value) bool // nil refuses all but zero
}

func (n *node) checkGuards(p addr) *ValueError {
	for i := range n.guards {
		g := &n.guards[i]
		if isBlank(add(p, g.offset), g.typ.Size()) {
			continue
		}
		if v := valueAt(g.typ, add(p, g.offset)); !v.IsZero() && (g.refuses == nil || g.refuses(v)) {
			return (&ValueError{Problem: g.problem, Fix: g.fix}).under(g.step)
		}
	}
	return nil
}

var blank [64]byte

// isBlank is a quick test for a zero value. It misses some: those that are large,
// and empty strings that were cut from others.
func isBlank(p addr, size uintptr) bool {
	return size <= uintptr(len(blank)) && bytes.Equal(bytesAt(p, size), blank[:size])
}

// guardField decides what keeps a field of owner from being stored, and adds the
// guard for that to n. It reports whether the field still has a place in the layout.
func (c *compiler) guardField(n *node, owner reflect.Type, f reflect.StructField, s settings, g guard) (stored bool) {
	g.typ, g.name, g.optional = f.Type, cmp.Or(s.name, snake(f.Name)), s.optional
	if s.skip {
		n.skipped = append(n.skipped, g.name)
		if !c.key {
			n.guardSkipped(owner, g)
		}
		return false
	}

	path, asked := g.step[1:], s.include || s.name != "" || c.key
	promotes := f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
	g.problem, g.fix = c.unstorable(f.Type, s.encoding)
	switch {
	case !f.IsExported() && !promotes && !asked:
		g.problem, g.fix = "the field is unexported and not zero", fixUnexported(n.typ, path, f.Type, g.problem == "")
	case g.problem == "" && f.Tag.Get("json") == "-" && !asked:
		// The field keeps its place, since earlier releases stored it.
		g.problem, g.unlisted = `the field is tagged json:"-" and is not zero`, true
		g.fix = fmt.Sprintf("add the override codec.Include[%s](%q) to store it", typeString(n.typ), path)
	case g.problem == "":
		return true
	}
	if f.Type.Size() == 0 {
		return g.unlisted
	}

	skip := fmt.Sprintf("codec.Skip[%s](%q) to leave it out", typeString(n.typ), path)
	switch {
	case !c.key && isStreamField(owner, f.Type):
		g.problem, g.fix = g.problem+": "+streamProblem, streamFix
	case g.fix == "":
		g.fix = "add the override " + skip
	default:
		g.fix += ", or " + skip
	}
	n.watchForStream(owner, f.Type, g.offset)
	if g.unlisted && has[jsonPair](owner) {
		// Such a type often hides a field from encoding/json only to write it by hand.
		g.offset, g.typ = g.offset-f.Offset, owner
		g.refuses = func(v reflect.Value) bool { return hiddenFromJSON(v, f.Index[0]) }
	}
	n.guards = append(n.guards, g)
	return g.unlisted
}

// guardSkipped lets a skipped field hold anything but a stream.
func (n *node) guardSkipped(owner reflect.Type, g guard) {
	n.watchForStream(owner, g.typ, g.offset)
	g.problem, g.fix = streamProblem, streamFix
	switch {
	case isStreamField(owner, g.typ):
		// It is listed, so answers that were stored with no such check are misses.
		n.guards = append(n.guards, g)
	case g.typ.Kind() == reflect.Interface:
		g.unlisted, g.refuses = true, isLiveStream
		n.guards = append(n.guards, g)
	}
}

// isStreamField reports whether a field holds streams, or is the state of a reader.
func isStreamField(owner, field reflect.Type) bool {
	return isStream(innermost(field)) || has[io.Reader](owner)
}

// fixUnexported suggests a way to store an unexported field, if one is likely to work.
func fixUnexported(owner reflect.Type, path string, field reflect.Type, storable bool) string {
	if pair := ownPair(owner); pair != "" {
		return fmt.Sprintf("add the override codec.Encode[%s](codec.%s) to use the type's own marshalling",
			typeString(owner), pair.goName())
	}
	if !storable || innermost(field).Kind() == reflect.Interface {
		return ""
	}
	return fmt.Sprintf("add the override codec.Include[%s](%q) to store it", typeString(owner), path)
}
