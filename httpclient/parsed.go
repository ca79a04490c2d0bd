package httpclient

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// parsedValues keeps what a few recent values of a header parse to. A backend sends the same Cache-Control all day, and
// the same Date for a second.
type parsedValues[T any] [32]atomic.Pointer[parsedValue[T]]

type parsedValue[T any] struct {
	text  string
	value T
}

// get returns a value that is shared, and must not be changed.
func (p *parsedValues[T]) get(text string, parse func(string) T) *T {
	slot := &p[maphash.String(hashSeed, text)%uint64(len(p))]
	known := slot.Load()
	if known == nil || known.text != text {
		text = strings.Clone(text) // it may be part of a whole stored response
		known = &parsedValue[T]{text, parse(text)}
		slot.Store(known)
	}
	return &known.value
}
