package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"
)

const null = math.MaxUint32 // the length -1

// budget is what is left of the limits.
type budget struct {
	end   int // the length that dst may reach
	depth int
}

// descend enters one level of nesting.
func (b *budget) descend(dst []byte) *ValueError {
	if b.depth--; b.depth < 0 || len(dst) > b.end {
		return b.exceeded()
	}
	return nil
}

func (b *budget) exceeded() *ValueError {
	if b.depth < 0 {
		return tooDeep()
	}
	return tooLarge()
}

func append32(dst []byte, v uint32) []byte { return binary.BigEndian.AppendUint32(dst, v) }

func appendInt(dst []byte, v uint32) []byte {
	return binary.BigEndian.AppendUint64(dst, 4<<32|uint64(v))
}

func appendBigint(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(append32(dst, 8), v)
}

func appendSized(dst []byte, s string) []byte { return append(append32(dst, uint32(len(s))), s...) }

// begin leaves room for a length, which finish fills in.
func begin(dst []byte) ([]byte, int) { return append(dst, 0, 0, 0, 0), len(dst) + 4 }

func finish(dst []byte, start int) []byte {
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

// isNil reads the first word of a pointer, slice, map or interface.
func isNil(p addr) bool { return *as[addr](p) == nil }

// encode appends the value at p, behind its length.
func (n *node) encode(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	if n.nullable && isNil(p) {
		return append32(dst, null), nil
	}
	switch n.op {
	case opBool, opInt8:
		return append(dst, 0, 0, 0, 1, *as[byte](p)), nil
	case opInt16:
		return binary.BigEndian.AppendUint16(append32(dst, 2), *as[uint16](p)), nil
	case opUint8:
		return append(dst, 0, 0, 0, 2, 0, *as[byte](p)), nil
	case opInt32, opFloat32:
		return appendInt(dst, *as[uint32](p)), nil
	case opUint16:
		return appendInt(dst, uint32(*as[uint16](p))), nil
	case opInt64, opFloat64, opDuration:
		if n.narrow() {
			return appendBigint(dst, uint64(*as[int32](p))), nil
		}
		return appendBigint(dst, *as[uint64](p)), nil
	case opUint32:
		return appendBigint(dst, uint64(*as[uint32](p))), nil
	case opString:
		return appendText(dst, *as[string](p), b)
	case opRawString:
		return appendBlob(dst, *as[string](p), b)
	case opBytes:
		return appendBlob(dst, view(*as[[]byte](p)), b)
	case opByteArray, opUUID:
		return appendBlob(dst, view(bytesAt(p, n.size)), b)
	case opTime:
		return appendTime(dst, as[time.Time](p))
	case opPointer:
		return n.elem.encode(dst, *as[addr](p), b)
	}

	var err *ValueError
	dst, start := begin(dst)
	switch n.op {
	case opStruct:
		dst, err = n.encodeFields(dst, p, b)
	case opSlice, opArray:
		dst, err = n.encodeList(dst, p, b)
	case opMap, opSet:
		dst, err = n.encodeMap(dst, p, b)
	case opUnion:
		dst, err = n.encodeUnion(dst, p, b)
	case opBox:
		if err = b.descend(dst); err == nil {
			dst, err = n.elem.encode(dst, p, b)
		}
	case opFormat:
		dst, err = n.encodeFormat(dst, p)
		if err == nil && n.format.Text && !utf8.Valid(dst[start:]) {
			err = &ValueError{
				Problem: "its encoding gave text that is not valid UTF-8",
				Fix:     "store it as a blob with codec.Custom",
			}
		}
	default:
		dst, err = n.encodeScalar(dst, p)
	}
	if err != nil {
		return nil, err
	}
	return finish(dst, start), nil
}

// shortText is the length up to which the calls to check and to copy a string
// cost more than the work.
const shortText = 64

func appendText(dst []byte, s string, b budget) ([]byte, *ValueError) {
	if end := len(dst) + 4 + len(s); len(s) <= shortText && end <= cap(dst) && putASCII(dst[len(dst):end], s) {
		return dst[:end], nil
	}
	if len(s) > b.end-len(dst) {
		return nil, tooLarge()
	}
	if !utf8.ValidString(s) {
		return nil, &ValueError{Problem: "the string is not valid UTF-8, which CQL text must be", remedy: Blob}
	}
	return appendSized(dst, s), nil
}

func appendBlob(dst []byte, s string, b budget) ([]byte, *ValueError) {
	if len(s) > b.end-len(dst) {
		return nil, tooLarge()
	}
	return appendSized(dst, s), nil
}

// encodeFields appends a struct's fields. Trailing nulls are left off, but one
// field always stays, since drivers show a value of no bytes as null.
func (n *node) encodeFields(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	err := b.descend(dst)
	if err == nil && n.guards != nil {
		err = n.checkGuards(p)
	}
	if err != nil {
		return nil, err
	}
	if len(n.fields) == 0 {
		return append32(dst, null), nil
	}
	end := len(dst) + 4
	for i := range n.fields {
		f := &n.fields[i]
		q := add(p, f.offset)
		switch {
		case f.op == opString:
			dst, err = appendText(dst, *as[string](q), b)
		case (f.op == opInt64 || f.op == opFloat64) && !f.node.narrow():
			dst = appendBigint(dst, *as[uint64](q))
		case f.op == opBool:
			dst = append(dst, 0, 0, 0, 1, *as[byte](q))
		case f.op == opInt32:
			dst = appendInt(dst, *as[uint32](q))
		case f.op == opTime:
			dst, err = appendTime(dst, as[time.Time](q))
		case f.node.nullable && isNil(q):
			dst = append32(dst, null)
			continue
		default:
			dst, err = f.node.encode(dst, q, b)
		}
		if err != nil {
			return nil, err.in(f)
		}
		end = len(dst)
	}
	return dst[:end], nil
}

// elements returns the first element and the length of a slice or an array.
func (n *node) elements(p addr) (addr, int) {
	if n.op == opArray {
		return p, n.typ.Len()
	}
	return sliceAt(p)
}

func (n *node) encodeList(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	err := b.descend(dst)
	if err != nil {
		return nil, err
	}
	first, count := n.elements(p)
	if count > (b.end-len(dst))/4 {
		return nil, tooLarge()
	}
	dst = append32(dst, uint32(count))
	for i := range uintptr(count) {
		switch q := add(first, i*n.elem.size); n.elem.op {
		case opString:
			dst, err = appendText(dst, *as[string](q), b)
		case opStruct:
			start := len(dst) + 4
			if dst, err = n.elem.encodeFields(append32(dst, 0), q, b); err == nil {
				finish(dst, start)
			}
		default:
			dst, err = n.elem.encode(dst, q, b)
		}
		if err == nil && len(dst) > b.end {
			err = tooLarge()
		}
		if err != nil {
			return nil, err.under(elementName)
		}
	}
	return dst, nil
}

// variantAt finds the variant that the interface at p holds.
func (n *node) variantAt(p addr) (int, *ValueError) {
	var t reflect.Type
	if n.typ == anyType {
		t = reflect.TypeOf(*as[any](p))
	} else {
		t = valueAt(n.typ, p).Elem().Type()
	}
	for i := range n.fields {
		if n.fields[i].variant == t {
			return i, nil
		}
	}
	name := snake(pointee(t).Name())
	if checkName(name) != nil {
		name = "name"
	}
	return 0, &ValueError{
		Problem: fmt.Sprintf("it holds a %v, which is not a declared variant", t),
		Fix:     fmt.Sprintf("add the override codec.Variant[%s, %v](%q)", typeString(n.typ), t, name),
	}
}

func (n *node) encodeUnion(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	if err := b.descend(dst); err != nil {
		return nil, err
	}
	i, err := n.variantAt(p)
	if err != nil {
		return nil, err
	}
	for range i {
		dst = append32(dst, null)
	}
	f := &n.fields[i]
	q := held(p, f.inline)
	if f.op == opPointer && isNil(q) {
		return nil, (&ValueError{Problem: "the interface holds a nil pointer", Fix: "return a nil interface instead"}).in(f)
	}
	if dst, err = f.node.encode(dst, q, b); err != nil {
		return nil, err.in(f)
	}
	return dst, nil
}

// encodeFormat runs a user's code.
func (n *node) encodeFormat(dst []byte, p addr) (out []byte, failure *ValueError) {
	defer func() {
		if r := recover(); r != nil {
			out, failure = nil, panicked(r)
		}
	}()
	v := reflect.NewAt(n.typ, p)
	if n.dropsStreams && carriesStream(v.Elem()) {
		return nil, &ValueError{Problem: "it holds a stream, whose data a fallback would lack", Fix: streamFix}
	}
	out, err := n.format.Append(dst, v.Interface())
	if explained, ok := errors.AsType[*ValueError](err); ok {
		return nil, &ValueError{Problem: explained.Problem, Fix: explained.Fix}
	}
	if err != nil || len(out) < len(dst) {
		return nil, &ValueError{Problem: fmt.Sprintf("its %q encoding failed with a %T", n.format.Name, err), cause: err}
	}
	return out, nil
}
