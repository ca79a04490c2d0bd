package codec

import (
	"fmt"
	"reflect"
	"time"
)

func be16(s string) uint16 { return uint16(s[1]) | uint16(s[0])<<8 }

func be32(s string) uint32 {
	return uint32(s[3]) | uint32(s[2])<<8 | uint32(s[1])<<16 | uint32(s[0])<<24
}

func be64(s string) uint64 {
	return uint64(s[7]) | uint64(s[6])<<8 | uint64(s[5])<<16 | uint64(s[4])<<24 |
		uint64(s[3])<<32 | uint64(s[2])<<40 | uint64(s[1])<<48 | uint64(s[0])<<56
}

// cut splits off one value. It fails for a null, as for damage.
func cut(data string) (value, rest string, ok bool) {
	if len(data) >= 4 {
		if end := 4 + uint64(be32(data)); end <= uint64(len(data)) {
			return data[4:end], data[end:], true
		}
	}
	return
}

// cutNull splits off a null. Those at the end of a struct take no bytes.
func cutNull(data string) (rest string, ok bool) {
	if len(data) >= 4 && be32(data) == null {
		return data[4:], true
	}
	return "", data == ""
}

// cutCount reads the size of a collection with width values to an entry. Unless
// it is small it is checked against the data, so that a false one claims no memory.
func cutCount(data string, width int) (count int, rest string, ok bool) {
	if len(data) < 4 || uint64(be32(data))*uint64(width) > uint64(len(data)/4-1) {
		return 0, "", false
	}
	count, rest = int(be32(data)), data[4:]
	if count > 8 {
		data = rest
		for range count * width {
			if _, data, ok = cut(data); !ok {
				return 0, "", false
			}
		}
	}
	return count, rest, true
}

// decodeNext decodes the first value in data, which must not be null.
func (n *node) decodeNext(data string, p addr, depth int) (string, *ValueError) {
	value, rest, ok := cut(data)
	if !ok {
		return "", damaged()
	}
	return rest, n.decode(value, p, depth)
}

// decode fills the zero value at p from bytes that are not null.
func (n *node) decode(data string, p addr, depth int) *ValueError {
	if n.op >= opBox {
		if depth--; depth < 0 {
			return tooDeep()
		}
	}
	switch size := len(data); n.op {
	case opStruct:
		return n.decodeFields(data, p, depth)
	case opString, opRawString:
		*as[string](p) = data
	case opBytes:
		*as[[]byte](p) = []byte(data)
	case opInt64, opFloat64, opDuration:
		if size != 8 {
			return damaged()
		}
		v := be64(data)
		if !n.narrow() {
			*as[uint64](p) = v
		} else if *as[int32](p) = int32(v); uint64(int32(v)) != v {
			return overflow()
		}
	case opInt32, opFloat32:
		if size != 4 {
			return damaged()
		}
		*as[uint32](p) = be32(data)
	case opTime:
		return decodeTime(data, as[time.Time](p))
	case opPointer:
		q := n.newPointee()
		*as[addr](p) = q
		return n.elem.decode(data, q, depth)
	case opBox:
		if size == 4 && be32(data) == null && n.elem.nullable {
			return nil
		}
		rest, err := n.elem.decodeNext(data, p, depth)
		if err == nil && rest != "" {
			return damaged()
		}
		return err
	case opSlice, opArray:
		return n.decodeList(data, p, depth)
	case opMap, opSet:
		return n.decodeMap(data, p, depth)
	case opUnion:
		return n.decodeUnion(data, p, depth)
	case opFormat:
		return n.decodeFormat(data, reflect.NewAt(n.typ, p))
	default:
		return n.decodeScalar(data, p)
	}
	return nil
}

func overflow() *ValueError {
	return &ValueError{Problem: "the stored value does not fit the reader's type"}
}

func (n *node) newPointee() addr {
	switch n.elem.op {
	case opString:
		return addr(new(string))
	case opBool:
		return addr(new(bool))
	case opInt64, opFloat64:
		return addr(new(uint64))
	case opTime:
		return addr(new(time.Time))
	}
	return reflect.New(n.typ.Elem()).UnsafePointer()
}

func (n *node) decodeFields(data string, p addr, depth int) *ValueError {
	fields := n.fields
	for i := range fields {
		f := &fields[i]
		q := add(p, f.offset)
		switch {
		case (f.op == opInt64 || f.op == opFloat64) && len(data) >= 12 && be32(data) == 8 && !f.node.narrow():
			*as[uint64](q), data = be64(data[4:12]), data[12:]
			continue
		case f.op == opInt32 && len(data) >= 8 && be32(data) == 4:
			*as[uint32](q), data = be32(data[4:8]), data[8:]
			continue
		case f.op == opBool && len(data) >= 5 && be32(data) == 1 && data[4] <= 1:
			*as[byte](q), data = data[4], data[5:]
			continue
		}
		value, rest, ok := cut(data)
		if !ok {
			if data, ok = cutNull(data); !ok {
				return damaged().in(f)
			}
			if !f.node.nullable {
				return (&ValueError{Problem: "it was stored as nil, which the reader's type cannot hold"}).in(f)
			}
			continue
		}
		var err *ValueError
		switch data = rest; f.op {
		case opString:
			*as[string](q) = value
		case opTime:
			err = decodeTime(value, as[time.Time](q))
		case opSkip:
		default:
			err = f.node.decode(value, q, depth)
		}
		if err != nil {
			return err.in(f)
		}
	}
	if len(n.fields) == 0 && len(data) == 4 && be32(data) == null {
		return nil
	}
	if data != "" {
		return damaged()
	}
	return nil
}

func (n *node) decodeList(data string, p addr, depth int) *ValueError {
	count, data, ok := cutCount(data, 1)
	if !ok {
		return damaged()
	}
	switch {
	case n.op == opArray:
		if count != n.typ.Len() {
			return overflow()
		}
	case n.elem.op == opString:
		*as[[]string](p) = make([]string, count)
	case count == 0:
		*as[[]struct{}](p) = []struct{}{}
	default:
		v := valueAt(n.typ, p)
		v.Grow(count)
		v.SetLen(count)
	}
	first, _ := n.elements(p)
	for i := range uintptr(count) {
		value, rest, ok := cut(data)
		if !ok {
			return damaged()
		}
		data = rest
		q := add(first, i*n.elem.size)
		if n.elem.op == opString {
			*as[string](q) = value
		} else if err := n.elem.decode(value, q, depth); err != nil {
			return err.under(elementName)
		}
	}
	if data != "" {
		return damaged()
	}
	return nil
}

func (n *node) decodeUnion(data string, p addr, depth int) *ValueError {
	for i := range n.fields {
		value, rest, ok := cut(data)
		if !ok {
			if data, ok = cutNull(data); ok {
				continue
			}
		}
		if !ok || rest != "" {
			break
		}
		f := &n.fields[i]
		if f.op == opRefuse {
			return &ValueError{Problem: f.node.refusal}
		}
		v := reflect.New(f.variant)
		if err := f.node.decode(value, v.UnsafePointer(), depth); err != nil {
			return err.in(f)
		}
		valueAt(n.typ, p).Set(v.Elem())
		return nil
	}
	return damaged()
}

// decodeFormat runs a user's code on the value that v points to.
func (n *node) decodeFormat(data string, v reflect.Value) (failure *ValueError) {
	defer func() {
		if r := recover(); r != nil {
			failure = panicked(r)
		}
	}()
	if err := n.format.Decode([]byte(data), v.Interface()); err != nil {
		return &ValueError{
			Problem: fmt.Sprintf("its %q encoding failed to decode it, with a %T", n.format.Name, err),
			cause:   err,
		}
	}
	if n.check == nil {
		return nil
	}
	if err := n.check(v.Interface()); err != nil {
		return &ValueError{
			Problem: "it was stored by a release whose answer would mean something else to this one",
			cause:   err,
		}
	}
	return nil
}
