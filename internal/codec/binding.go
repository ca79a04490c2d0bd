package codec

import "fmt"

// A Binding ties a method's values to the types that a store holds, whose fields
// may be more and in another order. It is safe for concurrent use.
type Binding struct {
	layout *Layout
	move   *move // nil if the bytes agree
}

// A move rewrites one value. It is nil for a value that stays as it is.
type move struct {
	collection bool
	sources    int    // the number of fields or entry parts that it reads
	parts      []part // in stored order
}

type part struct {
	source int // -1 for a field that stays null
	move   *move
}

// maxStoredBytes leaves a value room for the nulls that a shared type adds to
// it, and stays under what a store accepts.
const maxStoredBytes = 14 << 20

// Layout describes the stored bytes.
func (b *Binding) Layout() *Layout { return b.layout }

// Convert appends the stored form of bytes that [Codec.Append] made.
func (b *Binding) Convert(dst []byte, value string) ([]byte, error) {
	if b.move == nil {
		return append(dst, value...), nil
	}
	end := len(dst) + maxStoredBytes
	out, ok := b.move.apply(dst, value, end)
	switch {
	case len(out) > end:
		return dst, fmt.Errorf(
			"codec: the value is over %d MiB in the store's field order; ask for less at a time",
			maxStoredBytes>>20,
		)
	case !ok:
		return dst, damaged().from("value")
	}
	return out, nil
}

func (m *move) apply(dst []byte, data string, end int) (_ []byte, ok bool) {
	if m.collection {
		if len(data) < 4 {
			return dst, false
		}
		dst, data = append(dst, data[:4]...), data[4:]
		for i := 0; data != ""; i++ {
			var value string
			if value, data, ok = cut(data); !ok {
				return dst, false
			}
			if dst, ok = m.parts[i%m.sources].move.put(dst, value, end); !ok {
				return dst, false
			}
		}
		return dst, true
	}

	type field struct {
		value string
		set   bool
	}
	fields := make([]field, 0, 32)
	for range m.sources {
		value, rest, set := cut(data)
		if !set {
			if rest, ok = cutNull(data); !ok {
				return dst, false
			}
		}
		fields, data = append(fields, field{value, set}), rest
	}
	last := len(dst) + 4
	for _, p := range m.parts {
		if p.source < 0 || !fields[p.source].set {
			dst = append32(dst, null)
			continue
		}
		if dst, ok = p.move.put(dst, fields[p.source].value, end); !ok {
			return dst, false
		}
		last = len(dst)
	}
	return dst[:last], data == ""
}

// put appends one value behind its length.
func (m *move) put(dst []byte, value string, end int) ([]byte, bool) {
	if m == nil {
		dst = appendSized(dst, value)
		return dst, len(dst) <= end
	}
	dst, start := begin(dst)
	dst, ok := m.apply(dst, value, end)
	return finish(dst, start), ok && len(dst) <= end
}
