package codec

import "github.com/lastgood/lastgood/internal/codec"

// Limits on one value or key. Past them, Append fails.
const (
	// MaxValueBytes is 9 MiB, which leaves room for an 8 MiB body and what describes it.
	MaxValueBytes = codec.MaxValueBytes
	// MaxKeyBytes is 1 MiB, and bounds a key before it is hashed.
	MaxKeyBytes = codec.MaxKeyBytes
	// MaxDepth is 1,000. It bounds nesting, and so stops a cycle.
	MaxDepth = codec.MaxDepth
)

// ValueError says why one value could not be encoded or decoded: Path leads to the
// field, Problem is the reason, and Fix is what to do, if anything. Its text holds
// no part of the value.
type ValueError = codec.ValueError

// A Layout describes encoded bytes: the name, place and encoding of every field.
// It never changes once made, and is saved and read back as JSON.
type Layout = codec.Layout

// Codec turns values of T into CQL bytes and back. It is safe for concurrent use.
type Codec[T any] struct{ compiled *codec.Codec[T] }

// New compiles the encoding of T. It fails for a wrong tag or override, and for
// a T that has no value worth storing, such as a func. A field that cannot be
// stored is no error here: [Codec.Append] refuses the values in which it is set.
func New[T any](opts *Options) (*Codec[T], error) {
	compiled, err := codec.New[T](opts)
	if err != nil {
		return nil, err
	}
	return &Codec[T]{compiled}, nil
}

// Append appends the bytes of v, which are never empty, and are the same for
// equal values. If v cannot be stored exactly, it returns dst as it was and a
// [*ValueError].
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) { return c.compiled.Append(dst, v) }

// Decode returns the value that Append wrote, or the zero T and a [*ValueError].
// The value's strings share memory with data; all that can be changed is its own.
func (c *Codec[T]) Decode(data string) (T, error) { return c.compiled.Decode(data) }

// Layout describes the bytes that Append makes.
func (c *Codec[T]) Layout() *Layout { return c.compiled.Layout() }

// CheckLayout returns the reason why no value that was written in another
// release's layout could be served as a T, or nil.
func (c *Codec[T]) CheckLayout(writer *Layout) error {
	_, err := c.compiled.Reader(writer)
	return err
}

// Key turns the arguments of a call into canonical bytes: equal arguments give
// equal bytes in every release and on every machine, and different ones never
// do. It is safe for concurrent use.
type Key[K any] struct{ compiled *codec.Key[K] }

// NewKey compiles the encoding of K, which covers every field, exported or not.
func NewKey[K any](opts *KeyOptions) (*Key[K], error) {
	compiled, err := codec.NewKey[K](opts)
	if err != nil {
		return nil, err
	}
	return &Key[K]{compiled}, nil
}

// Append appends the bytes of key. If they would not cover it exactly, it
// returns dst as it was and a [*ValueError].
func (k *Key[K]) Append(dst []byte, key K) ([]byte, error) { return k.compiled.Append(dst, key) }

// Layout describes the key, so that a plan can tell when it has changed.
func (k *Key[K]) Layout() *Layout { return k.compiled.Layout() }
