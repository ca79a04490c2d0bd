package codec

import "reflect"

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
	layout, shapes := describe(root, false)
	return &Codec[T]{Reader[T]{root}, layout, shapes}, nil
}

// Layout describes the bytes that Append makes.
func (c *Codec[T]) Layout() *Layout { return c.layout }

// Append appends the bytes of v, which are never empty, and are the same for
// equal values. If v cannot be stored exactly, it returns dst as it was and a
// [*ValueError].
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) {
	share(v)
	end := len(dst) + MaxValueBytes
	out, err := c.own.root.fields[0].node.encode(dst, borrow(&v), budget{end: end, depth: MaxDepth})
	if err == nil && len(out) > end {
		err = tooLarge()
	}
	if err != nil {
		return dst, err.from(typeString(c.own.root.typ))
	}
	return out, nil
}

// Decode is [Reader.Decode] for bytes in the codec's own layout.
func (c *Codec[T]) Decode(data string) (v T, err error) {
	if err = c.own.root.decodeRoot(data, borrow(&v)); err != nil {
		var zero T
		return zero, err
	}
	return v, nil
}
