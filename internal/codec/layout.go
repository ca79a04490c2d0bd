package codec

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// LayoutID identifies a [Layout] by a hash of its content.
type LayoutID uint64

// A Layout describes encoded bytes: the name, place and encoding of every field.
// It holds no Go type's name. It never changes once made, and is saved as JSON.
type Layout struct {
	root *shape // a struct with the one field "value"
	text []byte
	id   LayoutID
}

// The kinds of shape that hold others. Any other kind names a scalar's encoding.
const (
	kindStruct = "struct"
	kindUnion  = "union"
	kindList   = "list"
	kindSet    = "set"
	kindMap    = "map"
	kindBox    = "tuple"

	elementName = "[]"
	keyName     = "[key]"
	boxedName   = "*"
)

// A shape is one type in a layout.
type shape struct {
	kind    string
	cql     string // of a scalar
	members []member
	zeros   []savedZero // of a struct

	// Hints for the planner, which are not saved.
	name    string // for a new UDT
	goType  string
	opaque  bool     // always a blob
	chosen  bool     // the user picked its encoding
	skipped []string // fields that the Go type has, and the user left out
}

// A member is a field, a variant, or a collection's key or element.
type member struct {
	name               string
	shape              *shape // nil for a field of a UDT that the writer leaves null
	nullable, optional bool
	embedded           bool

	owner, goName string // hints
	alternative   bool   // a hint: see [DescribedField]
}

func (s *shape) named() bool { return s.kind == kindStruct || s.kind == kindUnion }

func (s *shape) composite() bool {
	return s.named() || s.kind == kindList || s.kind == kindSet || s.kind == kindMap || s.kind == kindBox
}

// index maps the names of the members to their places.
func (s *shape) index() map[string]int {
	places := make(map[string]int, len(s.members))
	for i, m := range s.members {
		if m.shape != nil {
			places[m.name] = i
		}
	}
	return places
}

var scalars = map[op]struct{ kind, cql string }{
	opBool:       {"bool", "boolean"},
	opInt8:       {"int8", "tinyint"},
	opInt16:      {"int16", "smallint"},
	opInt32:      {"int32", "int"},
	opInt64:      {"int64", "bigint"},
	opUint8:      {"uint8", "smallint"},
	opUint16:     {"uint16", "int"},
	opUint32:     {"uint32", "bigint"},
	opUint64:     {"uint64", "varint"},
	opFloat32:    {"float32", "float"},
	opFloat64:    {"float64", "double"},
	opComplex64:  {"complex64", "frozen<tuple<float, float>>"},
	opComplex128: {"complex128", "frozen<tuple<double, double>>"},
	opDuration:   {"duration", "bigint"},
	opString:     {"string", "text"},
	opRawString:  {"string", "blob"},
	opBytes:      {"bytes", "blob"},
	opByteArray:  {"bytes", "blob"},
	opUUID:       {"uuid", "uuid"},
	opTime:       {"time", timeCQL},
	opTimestamp:  {"timestamp", "timestamp"},
	opDate:       {"date", "date"},
	opLocation:   {"location", ""},
	opBigInt:     {"varint", "varint"},
	opDecimal:    {"decimal", "decimal"},
	opIP:         {"inet", "inet"},
	opAddr:       {"inet", "inet"},
}

// kind names the encoding of a node that is not a pointer.
func (n *node) kind() string {
	switch n.op {
	case opStruct:
		return kindStruct
	case opUnion:
		return kindUnion
	case opSlice, opArray:
		return kindList
	case opSet:
		return kindSet
	case opMap:
		return kindMap
	case opBox:
		return kindBox
	case opFormat:
		return formatKind(&n.format.Description)
	}
	return scalars[n.op].kind
}

// formatPrefix keeps a user's names apart from the built-in kinds.
const formatPrefix = "format "

func formatKind(d *Description) string { return formatPrefix + strings.ToValidUTF8(d.Name, "?") }

type describer struct {
	key     bool
	shapes  map[*node]*shape
	formats map[*Description]*shape
}

// describe returns the layout of root, and the shape of each node in it.
func describe(root *node, key bool) (*Layout, map[*node]*shape) {
	d := describer{key, map[*node]*shape{}, map[*Description]*shape{}}
	return newLayout(d.shape(root)), d.shapes
}

func (d describer) shape(n *node) *shape {
	if n.op == opPointer {
		return d.shape(n.elem)
	}
	if s := d.shapes[n]; s != nil {
		return s
	}
	s := &shape{kind: n.kind(), cql: scalars[n.op].cql, chosen: n.chosen, goType: typeString(n.typ)}
	d.shapes[n] = s
	add := func(name string, n *node) {
		s.members = append(s.members, member{name: name, shape: d.shape(n), nullable: n.nullable})
	}
	switch n.op {
	case opStruct, opUnion:
		s.name = udtStem(n)
		s.opaque = n.op == opUnion && n.typ.NumMethod() == 0 && n.fields[0].name == anyVariants[0].name
		for _, f := range n.fields {
			add(f.name, f.node)
			m := &s.members[len(s.members)-1]
			if m.optional, m.embedded = f.optional, f.embedded && !d.key; f.owner != nil {
				m.owner, m.goName = typeString(f.owner), f.step[1:]
			}
		}
		for _, g := range n.guards {
			if !g.unlisted {
				s.zeros = append(s.zeros, savedZero{g.name, g.optional})
			}
		}
		s.skipped = n.skipped
	case opSlice, opArray:
		add(elementName, n.elem)
	case opSet:
		add(keyName, n.key)
	case opMap:
		add(keyName, n.key)
		add(elementName, n.elem)
	case opBox:
		add(boxedName, n.elem)
	case opFormat:
		s.members, s.cql = d.format(&n.format.Description).members, "blob"
		if n.format.Text {
			s.cql = "text"
		}
	}
	if d.key {
		s.cql, s.zeros = "", nil
		if n.op >= opInt8 && n.op <= opUint64 { // a key's bytes do not show an integer's width
			s.kind = strings.TrimRight(s.kind, "123468")
		}
	}
	return s
}

func (d describer) format(f *Description) *shape {
	if s := d.formats[f]; s != nil {
		return s
	}
	s := &shape{kind: formatKind(f)}
	d.formats[f] = s
	for _, field := range f.Fields {
		if field.Type != nil && field.Name != "" {
			s.members = append(s.members, member{
				name: field.Name, shape: d.format(field.Type), optional: field.Optional, alternative: field.Alternative,
			})
		}
	}
	return s
}

var (
	importPath = regexp.MustCompile(`[\w.~-]+/`)
	qualifier  = regexp.MustCompile(`[\w%-]+\.|·\d+`)
	nonWord    = regexp.MustCompile(`[^a-z0-9]+`)
)

// typeString spells t as source code does.
func typeString(t reflect.Type) string {
	return strings.ReplaceAll(importPath.ReplaceAllString(t.String(), ""), "interface {}", "any")
}

// udtStem returns "page_order" for Page[shop.Order], and "" for a type with no usable name.
func udtStem(n *node) string {
	name := strings.TrimSuffix(n.name, "_t")
	if name == "" {
		name = qualifier.ReplaceAllString(importPath.ReplaceAllString(n.typ.Name(), ""), "")
	}
	return stem(name)
}

func stem(name string) string {
	const longest = 48
	name = strings.TrimLeft(nonWord.ReplaceAllString(snake(name), "_"), "_0123456789")
	return strings.TrimRight(name[:min(len(name), longest)], "_")
}

// savedType is a type in the saved form. A type that has members is listed once,
// and used by its place in the list.
type savedType struct {
	Kind    string        `json:"kind,omitempty"`
	CQL     string        `json:"cql,omitempty"`
	Members []savedMember `json:"members,omitempty"`
	Zeros   []savedZero   `json:"zeros,omitempty"`
}

// savedZero is a field that cannot be stored, and that the writer found to be zero.
type savedZero struct {
	Name     string `json:"name"`
	Optional bool   `json:"optional,omitempty"`
}

type savedMember struct {
	Name     string `json:"name,omitempty"`
	Kind     string `json:"kind,omitempty"`
	CQL      string `json:"cql,omitempty"`
	Type     int    `json:"type,omitempty"` // never 0, which is the root
	Nullable bool   `json:"nullable,omitempty"`
	Optional bool   `json:"optional,omitempty"`
	Embedded bool   `json:"embedded,omitempty"`
}

func newLayout(root *shape) *Layout {
	queue, places := []*shape{root}, map[*shape]int{}
	var saved []savedType
	for i := 0; i < len(queue); i++ {
		t := savedType{Kind: queue[i].kind, CQL: queue[i].cql, Zeros: queue[i].zeros}
		for _, m := range queue[i].members {
			out := savedMember{Name: m.name, Nullable: m.nullable, Optional: m.optional, Embedded: m.embedded}
			switch {
			case m.shape == nil:
			case len(m.shape.members)+len(m.shape.zeros) == 0:
				out.Kind, out.CQL = m.shape.kind, m.shape.cql
			default:
				if places[m.shape] == 0 {
					places[m.shape] = len(queue)
					queue = append(queue, m.shape)
				}
				out.Type = places[m.shape]
			}
			t.Members = append(t.Members, out)
		}
		saved = append(saved, t)
	}
	text, _ := json.Marshal(saved) // strings, numbers and booleans cannot fail
	sum := sha256.Sum256(text)
	return &Layout{root, text, LayoutID(binary.BigEndian.Uint64(sum[:]))}
}

// ID returns the layout's identity, which is the same in every process.
func (l *Layout) ID() LayoutID { return l.id }

// String returns the saved form.
func (l *Layout) String() string { return string(l.text) }

// MarshalJSON returns the saved form.
func (l *Layout) MarshalJSON() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalJSON reads the saved form into a new Layout.
func (l *Layout) UnmarshalJSON(data []byte) error {
	var saved []savedType
	if err := json.Unmarshal(data, &saved); err != nil {
		return fmt.Errorf("codec: not a layout: %w", err)
	}
	if len(saved) == 0 || saved[0].Kind != kindStruct {
		return errors.New("codec: not a layout: it does not start with a struct")
	}
	shapes := make([]shape, len(saved))
	for i, t := range saved {
		s := &shapes[i]
		s.kind, s.cql, s.zeros = t.Kind, t.CQL, t.Zeros
		for _, in := range t.Members {
			m := member{name: in.Name, nullable: in.Nullable, optional: in.Optional, embedded: in.Embedded}
			switch {
			case in.Type < 0 || in.Type >= len(shapes):
				return fmt.Errorf("codec: not a layout: it has no type %d", in.Type)
			case in.Type > 0:
				m.shape = &shapes[in.Type]
			case in.Kind != "":
				m.shape = &shape{kind: in.Kind, cql: in.CQL}
			}
			if m.shape != nil && in.Type == 0 && !m.shape.wellFormed() {
				return fmt.Errorf("codec: not a layout: a %s has no members", in.Kind)
			}
			s.members = append(s.members, m)
		}
		if !s.wellFormed() {
			return fmt.Errorf("codec: not a layout: type %d has the wrong members for its kind", i)
		}
	}
	*l = *newLayout(&shapes[0])
	return nil
}

func (s *shape) wellFormed() bool {
	want, fixed := map[string][]string{
		kindList: {elementName}, kindSet: {keyName}, kindMap: {keyName, elementName}, kindBox: {boxedName},
	}[s.kind]
	if !fixed {
		return s.kind != ""
	}
	for i, m := range s.members {
		if i >= len(want) || m.name != want[i] || m.shape == nil {
			return false
		}
	}
	return len(s.members) == len(want)
}
