package codec

import (
	"io"
	"reflect"
	"slices"
	"sync"
)

// A stream is a reader, a channel, an iterator or a cursor: its data arrives
// after the call has returned. An answer that holds one is never stored, since a
// fallback would pass for whole without that data.

const (
	streamProblem = "it is a stream, whose data a fallback would lack"
	streamFix     = "read it into a []byte or a slice in the backend func, and return that with the field cleared"
)

// HoldsStream reports whether *v holds a stream that is not nil and is not
// stored. Reading it may need the context of the call that returned it. For a
// type that has no place for a stream, it does not look at the value.
func (c *Codec[T]) HoldsStream(v *T) bool {
	value := c.own.root.fields[0].node
	return value.mayStream && value.holdsStream(addr(v), MaxDepth, new(maxStreamSteps))
}

// maxStreamSteps is more than any value within the size limit needs. A search
// that runs out, as in a cycle, reports a stream, which is the harmless mistake.
const maxStreamSteps = MaxValueBytes

// streamKind says how a type relates to streams.
type streamKind uint8

const (
	noStream    streamKind = iota
	nearStream             // one lies under its exported fields or its elements
	plainStream            // it is one
)

var streamKinds sync.Map // reflect.Type to streamKind

func streamKindOf(t reflect.Type) streamKind {
	if kind, ok := streamKinds.Load(t); ok {
		return kind.(streamKind)
	}
	kind := noStream
	if isStream(t) {
		kind = plainStream
	} else if reachesStream(t, map[reflect.Type]bool{}) {
		kind = nearStream
	}
	streamKinds.Store(t, kind)
	return kind
}

func isStream(t reflect.Type) bool {
	switch t = pointee(t); t.Kind() {
	case reflect.Chan: // a chan struct{} is a signal, with no data
		return t.ChanDir()&reflect.RecvDir != 0 && t.Elem().Size() > 0
	case reflect.Func:
		return t.CanSeq() || t.CanSeq2()
	case reflect.Interface:
		return hasStreamMethod(t)
	case reflect.Struct:
		hidden := func(f reflect.StructField) bool { return !f.IsExported() }
		return slices.ContainsFunc(reflect.VisibleFields(t), hidden) && hasStreamMethod(reflect.PointerTo(t))
	}
	return false
}

// hasStreamMethod spells out each name, since MethodByName with a variable makes
// the linker keep every method of the program.
func hasStreamMethod(t reflect.Type) bool {
	advances := func(m reflect.Method, ok bool) bool {
		if !ok || m.Type.NumOut() == 0 {
			return false
		}
		last := m.Type.Out(m.Type.NumOut() - 1)
		return last == reflect.TypeFor[error]() || last.Kind() == reflect.Bool || last.Kind() == reflect.Chan
	}
	return t.Implements(reflect.TypeFor[io.Reader]()) || t.Implements(reflect.TypeFor[io.ReaderAt]()) ||
		advances(t.MethodByName("Next")) || advances(t.MethodByName("Recv")) ||
		advances(t.MethodByName("Receive")) || advances(t.MethodByName("Events"))
}

func reachesStream(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t = innermost(t); isStream(t) {
		return true
	}
	if t.Kind() != reflect.Struct || seen[t] {
		return false
	}
	seen[t] = true
	for f := range t.Fields() {
		if (f.IsExported() || f.Anonymous) && reachesStream(f.Type, seen) {
			return true
		}
	}
	return false
}

// carriesStream searches a value that has no node. It may be a shared client, so
// the search keeps out of unexported fields and follows only the types that
// are known to lead to a stream.
func carriesStream(v reflect.Value) bool {
	if v.Kind() == reflect.Interface && !v.IsNil() && streamKindOf(v.Type()) == noStream {
		v = v.Elem()
	}
	return searchStream(v, MaxDepth, new(maxStreamSteps))
}

func searchStream(v reflect.Value, depth int, steps *int) bool {
	kind := streamKindOf(v.Type())
	if kind == noStream || v.IsZero() {
		return false
	}
	*steps--
	if kind == plainStream || depth == 0 || *steps < 0 {
		return true
	}
	found := false
	switch v.Kind() {
	case reflect.Pointer:
		found = searchStream(v.Elem(), depth-1, steps)
	case reflect.Struct:
		for i := 0; !found && i < v.NumField(); i++ {
			f := v.Type().Field(i)
			found = (f.IsExported() || f.Anonymous) && searchStream(v.Field(i), depth-1, steps)
		}
	case reflect.Map:
		for it := v.MapRange(); !found && it.Next(); {
			found = searchStream(it.Value(), depth-1, steps)
		}
	default:
		for i := 0; !found && i < v.Len(); i++ {
			found = searchStream(v.Index(i), depth-1, steps)
		}
	}
	return found
}

// isLiveStream reports whether v is a stream, or an interface that holds one.
func isLiveStream(v reflect.Value) bool {
	if v.Kind() == reflect.Interface && !v.IsNil() {
		v = v.Elem()
	}
	return streamKindOf(v.Type()) == plainStream && !v.IsZero()
}

// markStreams sets mayStream on every node under which a stream can lie.
func markStreams(root *node) {
	parents := map[*node][]*node{root: nil}
	var found []*node
	for queue := []*node{root}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		if n.op == opUnion || len(n.unstored) > 0 || n.dropsStreams {
			found = append(found, n)
		}
		children := []*node{n.elem}
		for _, f := range n.fields {
			children = append(children, f.node)
		}
		for _, child := range children {
			if _, seen := parents[child]; !seen && child != nil {
				queue = append(queue, child)
			}
			parents[child] = append(parents[child], n)
		}
	}
	for ; len(found) > 0; found = found[1:] {
		if n := found[0]; !n.mayStream {
			n.mayStream = true
			found = append(found, parents[n]...)
		}
	}
}

func (n *node) holdsStream(p addr, depth int, steps *int) bool {
	if !n.mayStream || n.nullable && isNil(p) {
		return false
	}
	*steps--
	if depth < 0 || *steps < 0 {
		return true
	}
	switch n.op {
	case opPointer:
		return n.elem.holdsStream(*as[addr](p), depth, steps)
	case opBox:
		return n.elem.holdsStream(p, depth-1, steps)
	case opStruct:
		return n.fieldsHoldStream(p, depth-1, steps)
	case opSlice, opArray:
		first, count := n.elements(p)
		for i := range uintptr(count) {
			if n.elem.holdsStream(add(first, i*n.elem.size), depth-1, steps) {
				return true
			}
		}
		return false
	case opMap:
		return n.valuesHoldStream(p, depth-1, steps)
	case opUnion:
		if i, err := n.variantAt(p); err == nil {
			return n.fields[i].node.holdsStream(held(p, n.fields[i].inline), depth-1, steps)
		}
	}
	return carriesStream(valueAt(n.typ, p))
}

func (n *node) fieldsHoldStream(p addr, depth int, steps *int) bool {
	for _, f := range n.unstored {
		v := valueAt(f.typ, add(p, f.offset))
		if !v.IsZero() && (f.ofStream || carriesStream(v)) {
			return true
		}
	}
	for i := range n.fields {
		if f := &n.fields[i]; f.node.mayStream && f.node.holdsStream(add(p, f.offset), depth, steps) {
			return true
		}
	}
	return false
}

func (n *node) valuesHoldStream(p addr, depth int, steps *int) bool {
	s := n.scratch.Get().(*mapScratch)
	defer n.release(s)
	if n.isObject() {
		for _, v := range *as[map[string]any](p) {
			*as[any](s.eAt) = v
			if n.elem.holdsStream(s.eAt, depth, steps) {
				return true
			}
		}
		return false
	}
	*as[addr](s.mAt) = *as[addr](p)
	var it reflect.MapIter
	for it.Reset(s.m); it.Next(); {
		s.elem.SetIterValue(&it)
		if n.elem.holdsStream(s.eAt, depth, steps) {
			return true
		}
	}
	return false
}

// unstoredField is a field that is left out or refused, and may hold a stream.
type unstoredField struct {
	offset   uintptr
	typ      reflect.Type
	ofStream bool // its struct is itself a stream, such as sql.Rows
}

// watchForStream notes a field of owner, which is n's struct or embedded in it.
func (n *node) watchForStream(owner, field reflect.Type, offset uintptr) {
	ofStream := streamKindOf(owner) == plainStream
	if ofStream || innermost(field).Kind() == reflect.Interface || streamKindOf(field) != noStream {
		n.unstored = append(n.unstored, unstoredField{offset, field, ofStream})
	}
}
