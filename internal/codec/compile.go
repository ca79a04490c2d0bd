package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// op says how a node's values are turned into bytes.
type op uint8

const (
	opBool op = iota + 1
	opInt8
	opInt16
	opInt32
	opInt64
	opUint8
	opUint16
	opUint32
	opUint64
	opFloat32
	opFloat64
	opComplex64
	opComplex128
	opDuration
	opString
	opRawString
	opBytes
	opByteArray
	opUUID
	opTime
	opTimestamp
	opDate
	opLocation
	opBigInt
	opDecimal
	opIP
	opAddr
	opFormat
	opPointer
	opBox // a tuple of one element, for a null where CQL has no room for it
	opStruct
	opUnion
	opSlice
	opArray
	opMap
	opSet
	opSkip   // in a reader: a field that only the writer knew
	opRefuse // in a reader: a variant that it cannot serve
)

// A node is the compiled plan for one Go type.
type node struct {
	op        op
	nullable  bool
	typ       reflect.Type
	size      uintptr
	elem, key *node
	fields    []slot  // of a struct, or the variants of an interface
	guards    []guard // fields that are not stored, and so must be zero
	format    *Format
	check     func(any) error // in a reader: from format.Check
	scratch   *sync.Pool      // of *mapScratch
	name      string          // for its CQL type
	chosen    bool            // the user picked its encoding
	refusal   string

	skipped      []string // the stored names of the fields that the user left out
	unstored     []unstoredField
	dropsStreams bool // its format would store a stream as nothing
	mayStream    bool // a stream can lie somewhere under it
}

// A slot is a stored field or a variant.
type slot struct {
	op       op // node.op, one load nearer
	offset   uintptr
	node     *node
	name     string // as stored
	optional bool
	embedded bool // a pointer to a struct, whose name is only that of its type

	owner reflect.Type // the struct that it is a field of
	step  string       // its part of an error's path: ".Name"

	variant reflect.Type
	inline  bool // see heldInline

	label, zero string // in a key: the bytes of its name, and of its zero value
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	anyType      = reflect.TypeFor[any]()
)

// isLike reports whether t is the struct base, or is defined as it.
func isLike(t, base reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(base)
}

// context is what the way to a type adds to it.
type context struct {
	rules    []rule
	encoding *Encoding
}

type memoKey struct {
	typ      reflect.Type
	rules    string
	encoding *Encoding
}

type compiler struct {
	key       bool
	plugins   []Encoding
	rules     map[reflect.Type][]rule
	variants  map[reflect.Type][]Override
	encodings map[reflect.Type]*Encoding
	names     map[reflect.Type]string
	builtins  map[Builtin]*Encoding
	memo      map[memoKey]*node
	structs   []*node
	errs      []error
}

// compile returns a struct node whose one field is the whole value, and every
// struct node beneath it.
func compile(t reflect.Type, overrides []Override, plugins []Encoding, key bool) (*node, []*node, error) {
	c := &compiler{
		key: key, plugins: plugins,
		rules:     map[reflect.Type][]rule{},
		variants:  map[reflect.Type][]Override{},
		encodings: map[reflect.Type]*Encoding{},
		names:     map[reflect.Type]string{},
		builtins:  map[Builtin]*Encoding{},
		memo:      map[memoKey]*node{},
	}
	for i, o := range overrides {
		c.errs = append(c.errs, c.register(i, o))
	}
	if slices.Contains(plugins, nil) {
		return nil, nil, fmt.Errorf("codec: %v: one of the Encodings is nil", t)
	}
	root := &node{op: opStruct, typ: t}
	if problem, fix := c.unstorable(t, nil); problem != "" {
		c.errs = append(c.errs, errors.New(strings.TrimSuffix(problem+"; "+fix, "; ")))
	} else {
		value := c.node(t, context{})
		root.fields = []slot{{op: value.op, node: value, name: "value"}}
	}
	if err := errors.Join(c.errs...); err != nil {
		return nil, nil, fmt.Errorf("codec: %v: %w", t, err)
	}
	return root, c.structs, nil
}

func (c *compiler) failf(format string, args ...any) {
	c.errs = append(c.errs, fmt.Errorf(format, args...))
}

// chosenFormat returns the format that the user picked for t, if any.
func (c *compiler) chosenFormat(t reflect.Type, field *Encoding) *Format {
	if t.Kind() == reflect.Pointer {
		return nil
	}
	for _, e := range []*Encoding{field, c.encodings[t]} {
		if e == nil {
			continue
		}
		if *e != nil {
			if f := (*e).Format(t); f != nil || holdsElements(t) {
				return f
			}
		}
		c.failf("the encoding chosen for %v does not apply to that type", t)
	}
	for _, e := range c.plugins {
		if f := e.Format(t); f != nil {
			return f
		}
	}
	return nil
}

// unstorable says why no value of t but zero can be stored, if that is so.
func (c *compiler) unstorable(t reflect.Type, field *Encoding) (problem, fix string) {
	for range MaxDepth {
		if field != nil || c.encodings[t] != nil || c.chosenFormat(t, nil) != nil {
			break
		}
		switch t.Kind() {
		case reflect.Func, reflect.Chan, reflect.UnsafePointer:
			return fmt.Sprintf("a %v cannot be stored", t.Kind()), ""
		case reflect.Interface:
			if t.NumMethod() > 0 && len(c.variants[t]) == 0 {
				return fmt.Sprintf("the interface %v has no declared variants", t),
					fmt.Sprintf(
						"add the override codec.Variant[%s, YourType](\"name\") for each type that it holds",
						typeString(t),
					)
			}
		case reflect.Struct:
			if isProtobuf(t) {
				return fmt.Sprintf("%v is a protobuf message", t),
					"set Encodings: []codec.Encoding{protobuf.Encoding{}}, from the package codec/protobuf"
			}
			if t == reflect.TypeFor[time.Location]() && !c.key { // time.Local is zero until its first use
				return "a time.Location cannot be stored",
					"store its name with the override codec.Encode[*time.Location](codec.Custom(...))"
			}
		case reflect.Map:
			if t.Key().Kind() != reflect.Pointer { // only a pointer can lead back to the map
				if problem, fix := c.unstorable(t.Key(), nil); problem != "" {
					return problem, fix
				}
			}
		}
		if !holdsElements(t) {
			break
		}
		t = t.Elem()
	}
	return "", ""
}

// isProtobuf recognises a generated message, but not a struct that embeds one.
func isProtobuf(t reflect.Type) bool {
	_, ok := reflect.PointerTo(t).MethodByName("ProtoReflect")
	return ok && t.NumField() > 0 && t.Field(0).Type.Name() == "MessageState"
}

func (c *compiler) node(t reflect.Type, ctx context) *node {
	id := memoKey{typ: t, encoding: ctx.encoding}
	for _, r := range ctx.rules {
		id.rules += fmt.Sprint(r.id, len(r.path), ";")
	}
	if n := c.memo[id]; n != nil {
		return n
	}
	n := &node{typ: t, size: t.Size(), name: c.names[t]}
	c.memo[id] = n
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		n.nullable = true
	}

	n.format = c.chosenFormat(t, ctx.encoding)
	n.chosen = n.format != nil
	if !n.chosen {
		n.op = c.leaf(t)
		if n.op == 0 && t.Kind() == reflect.Struct && !c.key {
			if n.format = opaqueFormat(t); n.format != nil && c.customised(t, ctx) {
				n.format, n.chosen = nil, true // its fields were picked over its marshaller
			}
		}
	}
	switch f := n.format; {
	case f != nil && f.native != 0:
		n.op = f.native
	case f != nil:
		n.op = opFormat
		if f.Name == "" || f.Append == nil || f.Decode == nil {
			c.failf("the format of %v needs a Name, Append and Decode", t)
		}
		if f.reflects && c.key {
			n.format = coveringKey(f)
		}
		n.dropsStreams = f.reflects && !c.key && streamKindOf(t) != noStream
	}
	if ctx.encoding == nil {
		ctx.encoding = c.encodings[t]
	}
	if n.op == 0 || ctx.encoding != nil && n.format == nil && holdsElements(t) {
		c.composite(n, ctx)
	} else if len(ctx.rules)+len(c.rules[innermost(t)]) > 0 || c.skipsInside(t, map[reflect.Type]bool{}) {
		c.failf(
			"%v is encoded as a whole, so a tag or an override cannot leave out or change a field inside it; "+
				"clear the field before you return it",
			t,
		)
	}
	return n
}

// skipsInside reports whether the user left out a field that an encoding of all
// of t would store after all.
func (c *compiler) skipsInside(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t = innermost(t); t.Kind() != reflect.Struct || seen[t] {
		return false
	}
	seen[t] = true
	for f := range t.Fields() {
		if !f.IsExported() && !f.Anonymous || f.Tag.Get("json") == "-" {
			continue
		}
		if s, below, _ := c.settle(f, c.rules[t]); s.skip || below != nil || c.skipsInside(f.Type, seen) {
			return true
		}
	}
	return false
}

// customised reports whether a tag or an override speaks of a field of t.
func (c *compiler) customised(t reflect.Type, ctx context) bool {
	for f := range t.Fields() {
		if _, tagged := f.Tag.Lookup("lastgood"); tagged {
			return true
		}
	}
	return len(ctx.rules)+len(c.rules[t]) > 0
}

var kindOps = map[reflect.Kind]op{
	reflect.Bool:       opBool,
	reflect.String:     opString,
	reflect.Int8:       opInt8,
	reflect.Int16:      opInt16,
	reflect.Int32:      opInt32,
	reflect.Int64:      opInt64,
	reflect.Int:        opInt64,
	reflect.Uint8:      opUint8,
	reflect.Uint16:     opUint16,
	reflect.Uint32:     opUint32,
	reflect.Uint64:     opUint64,
	reflect.Uint:       opUint64,
	reflect.Uintptr:    opUint64,
	reflect.Float32:    opFloat32,
	reflect.Float64:    opFloat64,
	reflect.Complex64:  opComplex64,
	reflect.Complex128: opComplex128,
}

// narrow reports whether n is an int or a uint of a 32-bit machine, which is
// stored in 64 bits all the same.
func (n *node) narrow() bool { return strconv.IntSize == 32 && n.size == 4 }

// leaf returns the op of a type that has a CQL type of its own, or zero.
func (c *compiler) leaf(t reflect.Type) op {
	ofBytes := holdsElements(t) && t.Elem().Kind() == reflect.Uint8 && c.chosenFormat(t.Elem(), nil) == nil
	switch {
	case t == durationType:
		return opDuration
	case isLike(t, timeType):
		return opTime
	case isLike(t, reflect.TypeFor[big.Int]()):
		return opBigInt
	case isLike(t, reflect.TypeFor[netip.Addr]()):
		return opAddr
	case c.key && t == reflect.TypeFor[*time.Location]():
		return opLocation
	case !c.key && t == reflect.TypeFor[net.IP]():
		return opIP
	case !c.key && isDecimal(t):
		return opDecimal
	case ofBytes && t.Kind() == reflect.Slice:
		return opBytes
	case ofBytes && t.Kind() == reflect.Array:
		if !c.key && t.Len() == 16 && t.Name() == "UUID" {
			return opUUID
		}
		return opByteArray
	}
	return kindOps[t.Kind()]
}

// composite compiles a type that holds others. It sets n.op before it descends,
// since a recursive type meets its own node unfinished.
func (c *compiler) composite(n *node, ctx context) {
	switch t := n.typ; t.Kind() {
	case reflect.Pointer:
		n.op = opPointer
		n.elem = boxed(c.node(t.Elem(), ctx))
	case reflect.Slice, reflect.Array:
		n.op = opSlice
		if t.Kind() == reflect.Array {
			n.op = opArray
		}
		n.elem = c.element(t.Elem(), ctx)
	case reflect.Map:
		n.op, n.scratch = opMap, newMapScratch(t)
		if t.Elem().Kind() == reflect.Struct && t.Elem().NumField() == 0 && t.Elem().Name() == "" {
			n.op = opSet
			n.key = c.element(t.Key(), context{encoding: ctx.encoding})
			return
		}
		n.key, n.elem = c.element(t.Key(), context{}), c.element(t.Elem(), ctx)
	case reflect.Interface:
		n.op = opUnion
		c.union(n)
	case reflect.Struct:
		n.op = opStruct
		c.structure(n, ctx.rules)
	default:
		c.failf("a %v cannot be stored", t)
	}
}

func (c *compiler) element(t reflect.Type, ctx context) *node {
	if c.key {
		return c.node(t, ctx)
	}
	return boxed(c.node(t, ctx))
}

func boxed(n *node) *node {
	if !n.nullable {
		return n
	}
	return &node{op: opBox, typ: n.typ, size: n.size, elem: n}
}

// anyVariants is what an empty interface may hold undeclared: what JSON decodes
// to, and the plain scalars. The commonest come first, as they are the shortest.
var anyVariants = []Override{
	Variant[any, string]("string"), Variant[any, float64]("float64"), Variant[any, bool]("bool"),
	Variant[any, map[string]any]("object"), Variant[any, []any]("array"), Variant[any, json.Number]("number"),
	Variant[any, int64]("int64"), Variant[any, int]("int"), Variant[any, int32]("int32"),
	Variant[any, int16]("int16"), Variant[any, int8]("int8"), Variant[any, uint64]("uint64"),
	Variant[any, uint]("uint"), Variant[any, uint32]("uint32"), Variant[any, uint16]("uint16"),
	Variant[any, uint8]("uint8"), Variant[any, float32]("float32"), Variant[any, []byte]("bytes"),
	Variant[any, []string]("strings"), Variant[any, time.Time]("time"), Variant[any, time.Duration]("duration"),
}

func (c *compiler) union(n *node) {
	variants := c.variants[n.typ]
	if n.typ == anyType || len(variants) == 0 && n.typ.NumMethod() == 0 {
		variants = slices.Concat(anyVariants, variants)
	}
	for _, v := range variants {
		i := slices.IndexFunc(n.fields, func(f slot) bool { return f.name == v.name || f.variant == v.variant })
		if i >= 0 {
			if f := n.fields[i]; f.name != v.name || f.variant != v.variant {
				c.failf(
					"the variants %v (%q) and %v (%q) of %v need a type and a name each",
					f.variant,
					f.name,
					v.variant,
					v.name,
					n.typ,
				)
			}
			continue
		}
		if problem, fix := c.unstorable(v.variant, nil); problem != "" {
			c.failf("the variant %q of %v: %s", v.name, n.typ, strings.TrimSuffix(problem+"; "+fix, "; "))
			continue
		}
		var ctx context
		if v.root == anyType && v.variant == reflect.TypeFor[string]() { // it lies in a blob, so it need not be UTF-8
			ctx.encoding = new(Encoding(Blob))
		}
		value := c.node(v.variant, ctx)
		if v.variant.Kind() != reflect.Pointer && !c.key {
			value = boxed(value)
		}
		n.fields = append(n.fields, slot{
			op: value.op, node: value, name: v.name, label: label(v.name),
			step: ".(" + v.variant.String() + ")", variant: v.variant, inline: heldInline(v.variant),
		})
	}
}
