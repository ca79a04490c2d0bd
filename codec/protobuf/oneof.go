package protobuf

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lastgood/lastgood/codec"
)

// When two releases know different members of a oneof, an answer with a member set
// that both know is right. One that reads as unset may not be: the writer may have
// dropped a member that it did not know, or stored one that the reader does not.

var errOneof = errors.New("a oneof is unset, and its members have changed")

func inOneof(f protoreflect.FieldDescriptor) bool {
	return f.ContainingOneof() != nil && !f.ContainingOneof().IsSynthetic()
}

func storedName(f protoreflect.FieldDescriptor) string {
	return fmt.Sprintf("%s=%d", f.Name(), f.Number())
}

// oneofChanges is how the writer's oneofs differ from the reader's.
type oneofChanges struct {
	optional []string
	seen     map[comparison]bool
	gained   map[protoreflect.FullName]bool               // oneofs with a member that the writer lacked
	lost     map[protoreflect.FullName][]protowire.Number // by message, what may be members that the reader lacks
}

type comparison struct {
	message protoreflect.FullName
	written *codec.Description
}

// Check is [codec.Format.Check] for a message that is known by its descriptor, as in
// [Encoding.Describe]. The func that it returns, if any, takes a proto.Message.
func (e Encoding) Check(m protoreflect.MessageDescriptor, written *codec.Description) func(any) error {
	c := oneofChanges{
		optional: e.Optional, seen: map[comparison]bool{},
		gained: map[protoreflect.FullName]bool{}, lost: map[protoreflect.FullName][]protowire.Number{},
	}
	c.compare(m, written)
	if len(c.gained)+len(c.lost) == 0 {
		return nil
	}
	return func(v any) error {
		if !c.certain(v.(proto.Message).ProtoReflect()) {
			return errOneof
		}
		return nil
	}
}

func (c *oneofChanges) compare(m protoreflect.MessageDescriptor, written *codec.Description) {
	if written.Name == "repeated" && len(written.Fields) == 1 {
		written = written.Fields[0].Type
	}
	if c.seen[comparison{m.FullName(), written}] {
		return
	}
	c.seen[comparison{m.FullName(), written}] = true

	types := map[string]*codec.Description{}
	for _, f := range written.Fields {
		types[f.Name] = f.Type
		_, digits, _ := strings.Cut(f.Name, "=")
		number, err := strconv.ParseInt(digits, 10, 32)
		if err == nil && f.Optional && m.Fields().ByNumber(protowire.Number(number)) == nil {
			c.lost[m.FullName()] = append(c.lost[m.FullName()], protowire.Number(number))
		}
	}
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		switch t := types[storedName(f)]; {
		case t != nil && f.Message() != nil:
			c.compare(f.Message(), t)
		case t == nil && inOneof(f) && !c.listed(f) && !c.listed(f.ContainingOneof()):
			c.gained[f.ContainingOneof().FullName()] = true
		}
	}
}

func (c *oneofChanges) listed(d protoreflect.Descriptor) bool {
	return slices.Contains(c.optional, string(d.FullName()))
}

// certain reports whether every unset oneof in m was truly unset.
func (c *oneofChanges) certain(m protoreflect.Message) bool {
	d := m.Descriptor()
	for i := range d.Oneofs().Len() {
		o := d.Oneofs().Get(i)
		unset := !o.IsSynthetic() && m.WhichOneof(o) == nil
		if unset && (c.gained[o.FullName()] || holdsAny(m.GetUnknown(), c.lost[d.FullName()])) {
			return false
		}
	}
	return everyChild(m, c.certain)
}

func holdsAny(unknown []byte, numbers []protowire.Number) bool {
	for len(unknown) > 0 {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 || slices.Contains(numbers, number) {
			return true
		}
		unknown = unknown[size:]
	}
	return false
}
