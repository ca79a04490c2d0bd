package codec

import (
	"encoding/binary"
	"reflect"
	"unsafe"
)

// This file holds all use of package unsafe. Every address comes from a real
// value, and every offset and size from that value's reflect.Type.

// addr is the address of a value whose type a node describes.
type addr = unsafe.Pointer

func as[T any](p addr) *T { return (*T)(p) }

func add(p addr, offset uintptr) addr { return unsafe.Add(p, offset) }

// valueAt returns the settable value at p, even if it is an unexported field.
func valueAt(t reflect.Type, p addr) reflect.Value { return reflect.NewAt(t, p).Elem() }

// sliceAt returns the first element and the length of a slice of any type.
func sliceAt(p addr) (first addr, length int) {
	s := *(*[]struct{})(p)
	return addr(unsafe.SliceData(s)), len(s)
}

func bytesAt(p addr, size uintptr) []byte { return unsafe.Slice((*byte)(p), size) }

// view returns b as a string, which is valid only while b does not change.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// heldInline reports whether an interface holds a t in its data word, as it
// does a pointer, instead of pointing to it.
func heldInline(t reflect.Type) bool {
	zero := reflect.Zero(t).Interface()
	return (*[2]addr)(addr(&zero))[1] == nil
}

// held returns the address of the value in the interface at p.
func held(p addr, inline bool) addr {
	word := &(*[2]addr)(p)[1]
	if inline {
		return addr(word)
	}
	return *word
}

// putASCII writes the length of s and then s to field, which is 4 bytes longer
// than s, and reports whether s is ASCII. The last word overlaps the one before.
func putASCII(field []byte, s string) bool {
	binary.BigEndian.PutUint32(field, uint32(len(s)))
	from, to, n := addr(unsafe.StringData(s)), addr(unsafe.SliceData(field)), uintptr(len(s))
	var seen uint64
	word := func(i uintptr) {
		w := binary.LittleEndian.Uint64(as[[8]byte](add(from, i))[:])
		binary.LittleEndian.PutUint64(as[[8]byte](add(to, 4+i))[:], w)
		seen |= w
	}
	if n >= 8 {
		for i := uintptr(0); i < n-8; i += 8 {
			word(i)
		}
		word(n - 8)
	} else {
		for i := range n {
			*as[byte](add(to, 4+i)) = s[i]
			seen |= uint64(s[i])
		}
	}
	return seen&0x8080808080808080 == 0
}
