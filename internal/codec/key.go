package codec

import (
	"encoding/binary"
	"math/big"
	"net/netip"
	"reflect"
	"time"
)

// Key turns the arguments of a call into canonical bytes: equal arguments give
// equal bytes in every release and on every machine, and different ones never
// do. It is safe for concurrent use.
type Key[K any] struct {
	value  *node
	layout *Layout
	spare  spare[K]
}

// NewKey compiles the encoding of K, which covers every field, exported or not.
func NewKey[K any](opts *KeyOptions) (*Key[K], error) {
	if opts == nil {
		opts = &KeyOptions{}
	}
	root, structs, err := compile(reflect.TypeFor[K](), opts.Overrides, opts.Encodings, true)
	if err != nil {
		return nil, err
	}
	done := map[*node]bool{}
	for _, n := range structs {
		n.learnZeros(done)
	}
	layout, _ := describe(root, true)
	return &Key[K]{value: root.fields[0].node, layout: layout}, nil
}

// learnZeros records the bytes at which each optional field is left out. Those
// of the structs inside a field come first, since they are part of its own.
func (n *node) learnZeros(done map[*node]bool) {
	if done[n] {
		return
	}
	done[n] = true
	if n.op == opArray {
		n.elem.learnZeros(done)
	}
	for i := range n.fields {
		f := &n.fields[i]
		if !f.node.nullable {
			f.node.learnZeros(done)
		}
		if f.optional {
			// If the zero value has no bytes, no value is mistaken for it.
			zero, _ := f.node.appendKey(
				nil,
				reflect.New(f.node.typ).UnsafePointer(),
				budget{end: MaxKeyBytes, depth: MaxDepth},
			)
			f.zero = string(zero)
		}
	}
}

// Layout describes the key, so that a plan can tell when it has changed.
func (k *Key[K]) Layout() *Layout { return k.layout }

// Append appends the bytes of key. If they would not cover it exactly, it
// returns dst as it was and a [*ValueError].
func (k *Key[K]) Append(dst []byte, key K) ([]byte, error) {
	p := k.spare.get()
	*p = key
	dst, err := k.AppendFrom(dst, p)
	k.spare.put(p)
	return dst, err
}

// AppendFrom is [Key.Append] without the copy, for a key that is already in the heap.
func (k *Key[K]) AppendFrom(dst []byte, key *K) ([]byte, error) {
	end := len(dst) + MaxKeyBytes
	out, err := k.value.appendKey(dst, addr(key), budget{end: end, depth: MaxDepth})
	if err == nil && len(out) > end {
		err = tooLarge()
	}
	if err != nil {
		return dst, err.from(typeString(k.value.typ))
	}
	return out, nil
}

func appendCounted(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

func label(name string) string { return string(appendCounted(nil, name)) }

func appendKeyBytes(dst []byte, tag byte, s string, b budget) ([]byte, *ValueError) {
	if len(s) > b.end-len(dst) {
		return nil, tooLarge()
	}
	return appendCounted(append(dst, tag), s), nil
}

// appendKey appends a tag and then bytes that delimit themselves. These bytes
// must never change: they are how stored answers are found.
func (n *node) appendKey(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	if n.nullable && isNil(p) {
		return append(dst, 'n'), nil
	}
	switch n.op {
	case opString, opRawString:
		return appendKeyBytes(dst, 's', *as[string](p), b)
	case opBytes:
		return appendKeyBytes(dst, 'x', view(*as[[]byte](p)), b)
	case opByteArray:
		return appendKeyBytes(dst, 'x', view(bytesAt(p, n.size)), b)
	case opBool:
		return append(dst, '0'+*as[byte](p)), nil
	case opInt8, opInt16, opInt32, opInt64:
		return binary.AppendVarint(append(dst, 'i'), signedAt(p, n.size)), nil
	case opUint8, opUint16, opUint32, opUint64:
		return binary.AppendUvarint(append(dst, 'u'), uint64(signedAt(p, n.size))&(1<<(8*n.size)-1)), nil
	case opDuration:
		return binary.AppendVarint(append(dst, 'd'), *as[int64](p)), nil
	case opFloat32:
		return append32(append(dst, 'f'), *as[uint32](p)), nil
	case opFloat64:
		return binary.BigEndian.AppendUint64(append(dst, 'F'), *as[uint64](p)), nil
	case opTime:
		t := as[time.Time](p)
		dst = binary.AppendUvarint(binary.AppendVarint(append(dst, 't'), t.Unix()), uint64(t.Nanosecond()))
		return appendKeyZone(dst, *t), nil
	case opLocation:
		return appendKeyZone(append(dst, 'z'), time.Unix(0, 0).In(*as[*time.Location](p))), nil
	case opPointer:
		return n.elem.appendKey(dst, *as[addr](p), b)
	case opComplex64, opComplex128, opBigInt, opAddr, opTimestamp, opDate, opFormat:
		return n.appendKeyScalar(dst, p)
	}
	if err := b.descend(dst); err != nil {
		return nil, err
	}
	return n.appendKeyComposite(dst, p, b)
}

func signedAt(p addr, size uintptr) int64 {
	switch size {
	case 1:
		return int64(*as[int8](p))
	case 2:
		return int64(*as[int16](p))
	case 4:
		return int64(*as[int32](p))
	}
	return *as[int64](p)
}

func appendKeyZone(dst []byte, t time.Time) []byte {
	if t.Location() == time.UTC {
		return append(dst, 'Z')
	}
	_, offset := t.Zone()
	return appendCounted(binary.AppendVarint(append(dst, '+'), int64(offset)), zoneName(t.Location()))
}

// appendKeyScalar appends the name of an encoding, and the bytes that it gives.
func (n *node) appendKeyScalar(dst []byte, p addr) ([]byte, *ValueError) {
	var err *ValueError
	if n.op == opFormat {
		dst = appendCounted(append(dst, 'E'), n.format.Name)
	} else {
		dst = appendCounted(append(dst, 'e'), scalars[n.op].kind)
	}
	dst, start := begin(dst)
	switch n.op {
	case opFormat:
		dst, err = n.encodeFormat(dst, p)
	case opBigInt:
		dst = appendVarint(dst, as[big.Int](p))
	case opAddr:
		dst, _ = as[netip.Addr](p).AppendBinary(dst) // with its zone; it cannot fail
	default:
		dst, err = n.encodeScalar(dst, p)
	}
	if err != nil {
		return nil, err
	}
	return finish(dst, start), nil
}

func (n *node) appendKeyComposite(dst []byte, p addr, b budget) ([]byte, *ValueError) {
	var err *ValueError
	switch n.op {
	case opStruct:
		if err = n.checkGuards(p); err != nil {
			return nil, err
		}
		dst = append(dst, '{')
		for i := range n.fields {
			f, start := &n.fields[i], len(dst)
			if dst, err = f.node.appendKey(append(dst, f.label...), add(p, f.offset), b); err != nil {
				return nil, err.in(f)
			}
			if f.optional && string(dst[start+len(f.label):]) == f.zero {
				dst = dst[:start]
			}
		}
		return append(dst, 0), nil
	case opBox:
		return n.elem.appendKey(append(dst, '*'), p, b)
	case opUnion:
		i, err := n.variantAt(p)
		if err != nil {
			return nil, err
		}
		f := &n.fields[i]
		if dst, err = f.node.appendKey(append(append(dst, 'v'), f.label...), held(p, f.inline), b); err != nil {
			return nil, err.in(f)
		}
		return dst, nil
	case opSlice, opArray:
		first, count := n.elements(p)
		dst = append(dst, '[')
		for i := range uintptr(count) {
			if dst, err = n.elem.appendKey(dst, add(first, i*n.elem.size), b); err == nil && len(dst) > b.end {
				err = tooLarge()
			}
			if err != nil {
				return nil, err.under(elementName)
			}
		}
	case opSet:
		dst, _, err = n.appendEntries(append(dst, 'S'), p, b, (*node).appendKey, false)
	default:
		dst, _, err = n.appendEntries(append(dst, 'M'), p, b, (*node).appendKey, false)
	}
	return append(dst, 0), err
}
