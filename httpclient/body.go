package httpclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"sync"
	"time"
)

// bufferPools holds buffers by size class, 1<<i bytes in pool i.
var bufferPools [bits.UintSize]sync.Pool

func getBuffer(size int) *[]byte {
	class := bits.Len(uint(max(size, 512) - 1))
	if b, ok := bufferPools[class].Get().(*[]byte); ok {
		return b
	}
	return new(make([]byte, 0, 1<<class))
}

func putBuffer(b *[]byte) {
	*b = (*b)[:0]
	bufferPools[bits.Len(uint(cap(*b)-1))].Put(b)
}

// memoryBody is a response body that is all in memory. Its bytes may be the
// engine's or go back to a pool, so it only ever hands out copies.
type memoryBody struct {
	mu     sync.Mutex // a body may be closed while it is read
	unread string
	pooled *[]byte
	closed bool
}

func (b *memoryBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	n := copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (b *memoryBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pooled != nil {
		putBuffer(b.pooled)
	}
	b.unread, b.pooled, b.closed = "", nil, true
	return nil
}

// liveBody is a body that is still arriving. It holds the request's context
// until it ends.
type liveBody struct {
	r       io.Reader
	closer  io.Closer
	release context.CancelCauseFunc
}

func (b *liveBody) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if err != nil {
		b.release(nil)
	}
	return n, err
}

func (b *liveBody) Close() error {
	defer b.release(nil)
	return b.closer.Close()
}

// drain closes a response that nobody will read. Reading a short error page
// first lets the connection be used again, which spares a struggling backend a
// handshake for each call.
func (b *liveBody) drain() {
	timer := time.AfterFunc(time.Second, func() { b.release(nil) })
	defer timer.Stop()
	_, _ = io.CopyN(io.Discard, b, 64<<10)
	_ = b.Close()
}

// The reasons, other than an error from the body, for which reading ahead stops.
var (
	errTooLarge = errors.New("the body is too large to save")
	errTooSlow  = errors.New("the body arrives too slowly to save")
	errQuiet    = errors.New("the body has gone quiet")
)

// readAhead reads a body into memory, up to a cap on size and time.
type readAhead struct {
	body     io.Reader
	length   int64 // as declared; negative if unknown
	maxBytes int
	maxTime  time.Duration // counted from the first byte
	deadline time.Time     // when the call times out

	mu        sync.Mutex
	buf       *[]byte
	done      chan error // of fillOrAbandon: the result of fill, and errQuiet
	abandoned bool       // someone holds a part of buf, and wants the rest from body
}

// fill reads until the body ends, which gives a nil error, or until a cap is
// reached. The time cap is checked when bytes arrive, so it stops a slow body
// and not a stalled one.
func (r *readAhead) fill() error {
	var until time.Time
	for {
		buf := *r.buf
		n, err := r.body.Read(buf[len(buf):cap(buf)])
		size, abandoned := r.extend(n, err == nil)
		switch {
		case err == io.EOF && int64(size) < r.length: //nolint:errorlint // io.Reader returns io.EOF itself
			return io.ErrUnexpectedEOF
		case err != nil && err != io.EOF: //nolint:errorlint // as above
			return err
		case size > r.maxBytes:
			return errTooLarge
		case err != nil:
			return nil //nolint:nilerr // it is io.EOF
		case abandoned:
			return errTooSlow
		case r.length >= 0 && int64(size) == r.length:
			continue // only the end is left to read
		}
		if now := time.Now(); until.IsZero() {
			// Hand a flowing body over well before the timeout would cut it off.
			until = now.Add(min(r.maxTime, r.deadline.Sub(now)/2))
		} else if now.After(until) {
			return errTooSlow
		}
	}
}

// extend takes in n bytes that were read, and leaves room for more if asked.
func (r *readAhead) extend(n int, more bool) (size int, abandoned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size = len(*r.buf) + n
	*r.buf = (*r.buf)[:size]
	if more && size == cap(*r.buf) && size <= r.maxBytes && !r.abandoned {
		larger := getBuffer(min(4*size, r.maxBytes+1))
		*larger = append(*larger, *r.buf...)
		putBuffer(r.buf)
		r.buf = larger
	}
	return size, r.abandoned
}

// replay returns the body from the given offset on, after fill has returned err.
func (r *readAhead) replay(offset int, err error) io.Reader {
	rest := r.body
	if err == nil {
		rest = http.NoBody
	} else if !errors.Is(err, errTooLarge) && !errors.Is(err, errTooSlow) {
		rest = readerFunc(func([]byte) (int, error) { return 0, err })
	}
	return io.MultiReader(bytes.NewReader((*r.buf)[offset:]), rest)
}

// fillOrAbandon is fill for a body of unknown length, whose silence may be a
// stall or a stream with nothing to say yet. If interrupted it returns errQuiet
// and a reader of the whole body, leaving the request alive.
func (r *readAhead) fillOrAbandon() (whole io.Reader, err error) {
	done := make(chan error, 2)
	r.mu.Lock()
	r.done = done
	r.mu.Unlock()
	go func() {
		err := errors.New("httpclient: the body's Read did not return")
		defer func() {
			// The caller may have a recover of its own, which this goroutine lacks.
			if p := recover(); p != nil {
				err = fmt.Errorf("httpclient: the body's Read panicked: %v", p)
			}
			done <- err
		}()
		err = r.fill()
	}()
	if err := <-done; !errors.Is(err, errQuiet) {
		return nil, err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	head := *r.buf
	rest := sync.OnceValue(func() io.Reader { return r.replay(len(head), <-done) })
	return io.MultiReader(bytes.NewReader(head), readerFunc(func(p []byte) (int, error) { return rest().Read(p) })), errQuiet
}

// interrupt ends the wait of fillOrAbandon, and reports false if that is not in use.
func (r *readAhead) interrupt() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done != nil {
		r.done <- errQuiet
	}
	return r.done != nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
