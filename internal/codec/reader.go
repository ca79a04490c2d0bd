package codec

import (
	"errors"
	"fmt"
	"strings"
)

// Reader decodes bytes that were written in one layout. It is safe for concurrent use.
type Reader[T any] struct {
	root  *node
	spare *spare[T]
}

// Reader matches a writer's layout to T by field name. It fails if T has a field
// that the writer did not know and that is not optional, or one that the writer
// encoded differently.
func (c *Codec[T]) Reader(writer *Layout) (*Reader[T], error) {
	if writer == nil || writer.root == nil {
		return nil, errors.New("codec: the writer's layout is empty")
	}
	if writer.id == c.layout.id {
		return &c.own, nil
	}
	if problems := fatal(writer.root, c.layout.root); problems != "" {
		return nil, fmt.Errorf(
			"answers stored by another release cannot be read as %s: %s",
			typeString(c.own.root.typ),
			problems,
		)
	}
	a := translator{c.shapes, map[translation]*node{}}
	return &Reader[T]{a.translate(writer.root, c.own.root), c.own.spare}, nil
}

// fatal lists the differences that stop every answer.
func fatal(writer, reader *shape) string {
	const shown = 10
	var problems []string
	for _, d := range compare(writer, reader) {
		if !d.partial && len(problems) < shown {
			problems = append(problems, d.String())
		}
	}
	return strings.Join(problems, "; ")
}

// Decode returns the value in data, or the zero T and a [*ValueError]. The value's
// strings share memory with data; all that can be changed is its own.
func (r *Reader[T]) Decode(data string) (v T, err error) {
	p := r.spare.get()
	if err = r.root.decodeRoot(data, addr(p)); err == nil {
		v = *p
	}
	r.spare.put(p)
	return v, err
}

// DecodeInto is [Reader.Decode] without the copy. It overwrites all of *v.
func (r *Reader[T]) DecodeInto(data string, v *T) error {
	var zero T
	*v = zero
	err := r.root.decodeRoot(data, addr(v))
	if err != nil {
		*v = zero
	}
	return err
}

func (n *node) decodeRoot(data string, p addr) (err error) {
	defer func() {
		if r := recover(); r != nil { // as for a slice in an interface that is a map's key
			err = panicked(r).from(typeString(n.typ))
		}
	}()
	var failure *ValueError
	switch value, rest, ok := cut(data); {
	case data == "":
		failure = damaged()
	case ok && rest == "" && len(n.fields) == 1 && n.fields[0].op == opStruct: // the usual case, two calls shorter
		failure = n.fields[0].node.decodeFields(value, p, MaxDepth-1)
	default:
		failure = n.decodeFields(data, p, MaxDepth)
	}
	if failure != nil {
		return failure.from(typeString(n.typ))
	}
	return nil
}

// translator derives the nodes that read a writer's bytes from the reader's own.
type translator struct {
	shapes map[*node]*shape
	done   map[translation]*node
}

type translation struct {
	writer *shape
	reader *node
}

var skipped = slot{op: opSkip, node: &node{op: opSkip, nullable: true}}

func refused(format string, args ...any) slot {
	return slot{op: opRefuse, node: &node{op: opRefuse, refusal: fmt.Sprintf(format, args...)}}
}

// translate is given only pairs that have no fatal difference.
func (a translator) translate(w *shape, r *node) *node {
	if n := a.done[translation{w, r}]; n != nil {
		return n
	}
	n := new(*r)
	a.done[translation{w, r}] = n
	switch r.op {
	case opPointer:
		n.elem = a.translate(w, r.elem)
	case opSlice, opArray, opBox:
		n.elem = a.translate(w.members[0].shape, r.elem)
	case opFormat:
		if r.format.Check != nil {
			n.check = r.format.Check(w.description(map[*shape]*Description{}))
		}
	case opSet:
		n.key = a.translate(w.members[0].shape, r.key)
	case opMap:
		n.key, n.elem = a.translate(w.members[0].shape, r.key), a.translate(w.members[1].shape, r.elem)
	case opStruct, opUnion:
		n.fields = make([]slot, len(w.members))
		for i, m := range w.members {
			if n.fields[i] = skipped; r.op == opUnion {
				n.fields[i] = refused("it holds the variant %q, which this release does not know", m.name)
			}
		}
		written := match(w, a.shapes[r])
		for j, f := range r.fields {
			i, known := written[f.name]
			if !known {
				continue
			}
			if r.op == opUnion {
				if problems := fatal(w.members[i].shape, a.shapes[r].members[j].shape); problems != "" {
					n.fields[i] = refused(
						"it holds the variant %q, which has changed: %s",
						f.name,
						strings.TrimSpace(problems),
					)
					continue
				}
			}
			f.node = a.translate(w.members[i].shape, f.node)
			n.fields[i] = f
		}
	}
	return n
}

// description turns the shape of a format back into what the format described.
func (s *shape) description(seen map[*shape]*Description) *Description {
	if d := seen[s]; d != nil {
		return d
	}
	d := &Description{Name: strings.TrimPrefix(s.kind, formatPrefix)}
	seen[s] = d
	for _, m := range s.members {
		if m.shape != nil {
			d.Fields = append(d.Fields, DescribedField{Name: m.name, Type: m.shape.description(seen), Optional: m.optional})
		}
	}
	return d
}
