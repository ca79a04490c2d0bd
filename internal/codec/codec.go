package codec

import (
	"reflect"
	"sync"
)

// Codec turns values of T into CQL bytes and back. It is safe for concurrent use.
type Codec[T any] struct {
	own    Reader[T]
	layout *Layout
	shapes map[*node]*shape
}

// New compiles the encoding of T. It fails for a wrong tag or override, and for
// a T that has no value worth storing, such as a func. A field that cannot be
// stored is no error here: [Codec.Append] refuses the values in which it is set.
func New[T any](opts *Options) (*Codec[T], error) {
	if opts == nil {
		opts = &Options{}
	}
	root, _, err := compile(reflect.TypeFor[T](), opts.Overrides, opts.Encodings, false)
	if err != nil {
		return nil, err
	}
	markStreams(root)
	layout, shapes := describe(root, false)
	return &Codec[T]{Reader[T]{root, new(spare[T])}, layout, shapes}, nil
}

// Layout describes the bytes that Append makes.
func (c *Codec[T]) Layout() *Layout { return c.layout }

// Append appends the bytes of v, which are never empty, and are the same for
// equal values. If v cannot be stored exactly, it returns dst as it was and a
// [*ValueError].
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) {
	p := c.own.spare.get()
	*p = v
	dst, err := c.AppendFrom(dst, p)
	c.own.spare.put(p)
	return dst, err
}

// AppendFrom is [Codec.Append] without the copy, for a value that is already in the heap.
func (c *Codec[T]) AppendFrom(dst []byte, v *T) ([]byte, error) {
	end := len(dst) + MaxValueBytes
	out, err := c.own.root.fields[0].node.encode(dst, addr(v), budget{end: end, depth: MaxDepth})
	if err == nil && len(out) > end {
		err = tooLarge()
	}
	if err != nil {
		return dst, err.from(typeString(c.own.root.typ))
	}
	return out, nil
}

// Decode is [Reader.Decode] for bytes in the codec's own layout.
func (c *Codec[T]) Decode(data string) (T, error) { return c.own.Decode(data) }

// DecodeInto is [Reader.DecodeInto] for bytes in the codec's own layout.
func (c *Codec[T]) DecodeInto(data string, v *T) error { return c.own.DecodeInto(data, v) }

// spare lends zero values in the heap. The encoder works on addresses, so a
// value that is passed or returned by value would otherwise be allocated.
type spare[T any] struct{ pool sync.Pool }

func (s *spare[T]) get() *T {
	if p, ok := s.pool.Get().(*T); ok {
		return p
	}
	return new(T)
}

func (s *spare[T]) put(p *T) {
	var zero T
	*p = zero
	s.pool.Put(p)
}
