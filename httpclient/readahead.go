package httpclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// The reasons, other than an error from the body, for which a body is not held whole.
var (
	errTooLarge = errors.New("the body is too large to save")
	errNoMemory = errors.New("there is no memory to hold the body")
	errTooSlow  = errors.New("the body is still arriving")
	errUnread   = errors.New("the body was closed before its end")
)

// readAhead reads a body into memory, up to a limit on size and time.
type readAhead struct {
	ctx      context.Context
	source   io.ReadCloser
	length   int64 // as declared; negative if unknown
	maxBytes int
	maxTime  time.Duration
	budget   *budget

	// mu guards the rest against a fill on another goroutine. It is never held while source is read.
	mu        sync.Mutex
	buf       *buffer
	abandoned bool // fill is to stop, so that the caller can read on
}

// firstBuffer is the room for a body of unknown length.
const firstBuffer = 8 << 10

// start takes a buffer, unless the body cannot be held.
func (r *readAhead) start() error {
	if r.length > int64(r.maxBytes) {
		return errTooLarge
	}
	size := firstBuffer
	if r.length >= 0 {
		size = int(r.length) + 1 // room to see the end
	}
	if r.buf = r.budget.get(size); r.buf == nil {
		return errNoMemory
	}
	return nil
}

// patience is how long a body may be held back: it is handed over well before a deadline would cut it off.
func (r *readAhead) patience() time.Duration { return min(r.maxTime, halfTheTimeLeft(r.ctx)) }

// fill reads until the body ends, which gives a nil error, or until a limit is reached. The time is checked when bytes
// arrive, so it stops a slow body and not a stalled one.
func (r *readAhead) fill() error {
	var until time.Time
	for reads := 1; ; reads++ {
		held := r.buf.bytes
		n, err := r.source.Read(held[len(held):cap(held)])
		size, err := r.extend(n, err)
		switch {
		case err == io.EOF: //nolint:errorlint // io.Reader returns io.EOF itself
			return nil
		case err != nil:
			return err
		case int64(size) == r.length, reads == 1 && r.length < 0:
			continue // most likely only the end is left, so spare the clock
		}
		if now := time.Now(); until.IsZero() {
			until = now.Add(r.patience())
		} else if now.After(until) {
			return errTooSlow
		}
	}
}

// extend takes in the result of a read into the buffer's free room, and leaves room for another if the error is nil.
func (r *readAhead) extend(n int, err error) (size int, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	size = len(r.buf.bytes) + n
	r.buf.bytes = r.buf.bytes[:size]
	ended := err == io.EOF //nolint:errorlint // io.Reader returns io.EOF itself
	switch {
	case ended && int64(size) < r.length:
		return size, io.ErrUnexpectedEOF
	case err != nil && !ended:
		return size, err
	case size > r.maxBytes:
		return size, errTooLarge
	case ended:
		return size, io.EOF
	case r.abandoned:
		return size, errTooSlow
	}
	return size, r.makeRoom(1)
}

// makeRoom makes sure that the buffer can take n more bytes. r.mu is held.
func (r *readAhead) makeRoom(n int) error {
	size := len(r.buf.bytes) + n
	if size <= cap(r.buf.bytes) {
		return nil
	}
	if size > r.maxBytes+1 {
		return errTooLarge
	}
	// Small buffers grow fast, to save copying, and large ones slowly, to save the budget.
	larger := r.budget.grow(r.buf, min(size+min(3*size, max(256<<10, size/2)), r.maxBytes+1))
	if larger == nil {
		return errNoMemory
	}
	r.buf = larger
	return nil
}

// fillInBackground runs fill on another goroutine, so that the wait for it can be given up without ending the request.
func (r *readAhead) fillInBackground() <-chan error {
	done := make(chan error, 1)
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
	return done
}

// abandon stops a fill in the background once its read returns.
func (r *readAhead) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
}

// isLimit reports whether err only says that a body is not held whole, as opposed to that it broke.
func isLimit(err error) bool {
	return errors.Is(err, errTooLarge) || errors.Is(err, errNoMemory) || errors.Is(err, errTooSlow)
}
