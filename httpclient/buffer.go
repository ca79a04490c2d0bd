package httpclient

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
)

// A budget bounds the memory in the buffers of one transport.
type budget struct {
	limit int64
	used  atomic.Int64
}

// A buffer holds a body. Get one from a budget, and free it once.
type buffer struct {
	bytes []byte
	loan  *loan // nil for a small buffer
}

// A loan is a buffer's claim on a budget. It is apart from the buffer so that it can be repaid when a caller drops a
// body without closing it.
type loan struct {
	from atomic.Pointer[budget]
	size int64
}

func (l *loan) repay() {
	if l == nil {
		return
	}
	if b := l.from.Swap(nil); b != nil {
		b.used.Add(-l.size)
	}
}

const (
	minBuffer = 512
	// A buffer up to this size costs no more than the connection that it serves. It is not counted, so large
	// downloads cannot keep small answers from being saved.
	smallBuffer = 16 << 10
)

// bufferPools holds buffers by size class. There are four classes to each doubling.
var bufferPools [4 * bits.UintSize]sync.Pool

// sizeClass returns the smallest class that holds size bytes, and its capacity.
func sizeClass(size int) (class, capacity int) {
	last := max(size, minBuffer) - 1
	shift := bits.Len(uint(last)) - 3
	steps := last >> shift // from 4 to 7
	return 4*shift + steps - 4, (steps + 1) << shift
}

// get returns an empty buffer with room for size bytes, or nil if the budget is spent.
func (b *budget) get(size int) *buffer {
	class, capacity := sizeClass(size)
	counted := capacity > smallBuffer
	if counted && b.used.Add(int64(capacity)) > b.limit {
		b.used.Add(-int64(capacity))
		return nil
	}
	buf, ok := bufferPools[class].Get().(*buffer)
	if !ok {
		buf = &buffer{bytes: make([]byte, 0, capacity)}
		if counted {
			buf.loan = &loan{size: int64(capacity)}
			runtime.AddCleanup(buf, (*loan).repay, buf.loan)
		}
	}
	if counted {
		buf.loan.from.Store(b)
	}
	return buf
}

// grow moves buf's bytes to a buffer with room for size. If the budget is spent it returns nil, and buf is unchanged.
func (b *budget) grow(buf *buffer, size int) *buffer {
	larger := b.get(size)
	if larger != nil {
		larger.bytes = append(larger.bytes, buf.bytes...)
		buf.free()
	}
	return larger
}

func (buf *buffer) free() {
	buf.loan.repay()
	buf.bytes = buf.bytes[:0]
	class, _ := sizeClass(cap(buf.bytes))
	bufferPools[class].Put(buf)
}
