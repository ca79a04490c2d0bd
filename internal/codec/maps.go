package codec

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// mapScratch is the memory in which one map is walked or filled.
type mapScratch struct {
	m, key, elem    reflect.Value
	mAt, keyAt, eAt addr
	entries         []span
	buf             []byte
}

// span locates one encoded entry: its key starts at start.
type span struct{ start, end int }

// maxScratch keeps one huge map from pinning its memory in the pool.
const maxScratch = 1 << 16

func newMapScratch(t reflect.Type) *sync.Pool {
	return &sync.Pool{New: func() any {
		m, key, elem := reflect.New(t), reflect.New(t.Key()), reflect.New(t.Elem())
		return &mapScratch{
			m: m.Elem(), key: key.Elem(), elem: elem.Elem(),
			mAt: m.UnsafePointer(), keyAt: key.UnsafePointer(), eAt: elem.UnsafePointer(),
		}
	}}
}

func (n *node) release(s *mapScratch) {
	*as[addr](s.mAt) = nil
	s.key.SetZero()
	s.elem.SetZero()
	if cap(s.entries) <= maxScratch && cap(s.buf) <= 16*maxScratch {
		n.scratch.Put(s)
	}
}

var (
	stringMapType = reflect.TypeFor[map[string]string]()
	objectType    = reflect.TypeFor[map[string]any]()
)

// isStringMap reports whether n is the commonest map, which needs no reflection.
func (n *node) isStringMap() bool {
	return n.typ == stringMapType && n.key.op == opString && n.elem.op == opString
}

// isObject reports whether n is what JSON decodes an object to, which needs none either.
func (n *node) isObject() bool { return n.typ == objectType && n.key.op == opString }

func (n *node) encodeMap(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	if err := b.descend(dst); err != nil {
		return nil, err
	}
	if n.isStringMap() {
		if m := *as[map[string]string](p); len(m) <= smallMap {
			return appendSmallMap(dst, m, b)
		}
	}
	if n.isObject() {
		if m := *as[map[string]any](p); len(m) <= smallMap {
			return n.appendSmallObject(dst, m, b)
		}
	}
	dst, start := begin(dst)
	dst, count, err := n.appendEntries(dst, p, b, (*node).encode, n.key.op == opString)
	if err != nil {
		return nil, err
	}
	append32(dst[:start-4], uint32(count))
	return dst, nil
}

const smallMap = 16

type entry[V any] struct {
	key   string
	value V
}

// sortSmall appends the entries of a small map, sorted by insertion.
func sortSmall[V any](sorted []entry[V], m map[string]V) []entry[V] {
	for k, v := range m {
		i := len(sorted)
		sorted = append(sorted, entry[V]{})
		for ; i > 0 && k < sorted[i-1].key; i-- {
			sorted[i] = sorted[i-1]
		}
		sorted[i] = entry[V]{k, v}
	}
	return sorted
}

func appendSmallMap(dst []byte, m map[string]string, b budget) ([]byte, *ValueError) {
	dst = append32(dst, uint32(len(m)))
	for _, e := range sortSmall(make([]entry[string], 0, smallMap), m) {
		var err *ValueError
		if dst, err = appendText(dst, e.key, b); err != nil {
			return nil, err.inKeyOf(stringMapType)
		}
		if dst, err = appendText(dst, e.value, b); err != nil {
			return nil, err.under(elementName)
		}
	}
	return dst, nil
}

func (n *node) appendSmallObject(dst []byte, m map[string]any, b budget) ([]byte, *ValueError) {
	s := n.scratch.Get().(*mapScratch)
	defer n.release(s)
	dst = append32(dst, uint32(len(m)))
	for _, e := range sortSmall(make([]entry[any], 0, smallMap), m) {
		var err *ValueError
		if dst, err = appendText(dst, e.key, b); err != nil {
			return nil, err.inKeyOf(objectType)
		}
		*as[any](s.eAt) = e.value
		if dst, err = n.elem.encode(dst, s.eAt, b); err != nil {
			return nil, err.under(elementName)
		}
	}
	return dst, nil
}

// inKeyOf gives a remedy by type, since one by field would apply to the map's values.
func (e *ValueError) inKeyOf(m reflect.Type) *ValueError {
	e.remedyFor(typeString(m.Key()))
	return e.under(keyName)
}

type appender func(n *node, dst []byte, p addr, b budget) ([]byte, *ValueError)

// appendEntries appends a map's entries in the order of their bytes, or of their
// keys if those are CQL text.
func (n *node) appendEntries(dst []byte, p addr, b budget, put appender, text bool) ([]byte, int, *ValueError) {
	s := n.scratch.Get().(*mapScratch)
	defer n.release(s)
	*as[addr](s.mAt) = *as[addr](p)
	s.entries = s.entries[:0]
	base := len(dst)
	var it reflect.MapIter
	for it.Reset(s.m); it.Next(); {
		var err *ValueError
		start := len(dst)
		s.key.SetIterKey(&it)
		if dst, err = put(n.key, dst, s.keyAt, b); err != nil {
			return nil, 0, err.inKeyOf(n.typ)
		}
		if n.op == opMap {
			s.elem.SetIterValue(&it)
			if dst, err = put(n.elem, dst, s.eAt, b); err != nil {
				return nil, 0, err.under(elementName)
			}
		}
		if len(dst) > b.end {
			return nil, 0, tooLarge()
		}
		s.entries = append(s.entries, span{start - base, len(dst) - base})
	}
	if len(s.entries) > 1 {
		s.buf = append(s.buf[:0], dst[base:]...)
		slices.SortFunc(s.entries, func(a, b span) int {
			x, y := s.buf[a.start:a.end], s.buf[b.start:b.end]
			if text {
				return strings.Compare(view(x[4:4+be32(view(x))]), view(y[4:4+be32(view(y))]))
			}
			return bytes.Compare(x, y)
		})
		dst = dst[:base]
		for _, e := range s.entries {
			dst = append(dst, s.buf[e.start:e.end]...)
		}
	}
	return dst, len(s.entries), nil
}

func (n *node) decodeMap(data string, p addr, depth int) *ValueError {
	width := 2
	if n.op == opSet {
		width = 1
	}
	count, data, ok := cutCount(data, width)
	if !ok {
		return damaged()
	}
	if n.isStringMap() {
		return decodeStringMap(data, count, as[map[string]string](p))
	}
	s := n.scratch.Get().(*mapScratch)
	defer n.release(s)
	m := reflect.MakeMapWithSize(n.typ, count)
	for range count {
		var err *ValueError
		s.key.SetZero()
		if data, err = n.key.decodeNext(data, s.keyAt, depth); err != nil {
			return err.under(keyName)
		}
		if n.op == opMap {
			s.elem.SetZero()
			if data, err = n.elem.decodeNext(data, s.eAt, depth); err != nil {
				return err.under(elementName)
			}
		}
		m.SetMapIndex(s.key, s.elem)
	}
	if data != "" {
		return damaged()
	}
	if m.Len() != count {
		return &ValueError{Problem: "two stored keys are equal in the reader's type"}
	}
	*as[addr](p) = m.UnsafePointer()
	return nil
}

func decodeStringMap(data string, count int, out *map[string]string) *ValueError {
	m := make(map[string]string, count)
	for range count {
		k, rest, ok := cut(data)
		v, rest, ok2 := cut(rest)
		if !ok || !ok2 {
			return damaged()
		}
		m[k], data = v, rest
	}
	if data != "" || len(m) != count {
		return damaged()
	}
	*out = m
	return nil
}
