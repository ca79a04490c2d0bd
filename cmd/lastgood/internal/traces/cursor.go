package traces

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// cursor walks a JSON stream without building it in memory. The first error
// sticks and ends every loop. Bytes that it returns last until the next read.
// A value of an unexpected kind is skipped, since spans share their files with
// logs and metrics that reuse the same member names.
type cursor struct {
	dec      *jsontext.Decoder
	err      error
	unquoted []byte
}

func (c *cursor) peek() jsontext.Kind {
	if c.err != nil {
		return 0
	}
	return c.dec.PeekKind()
}

func (c *cursor) token() {
	if c.err == nil {
		_, c.err = c.dec.ReadToken()
	}
}

// skip passes over a value of any size.
func (c *cursor) skip() {
	if c.err == nil {
		c.err = c.dec.SkipValue()
	}
}

// text reads a value that is no larger than a span, which it does faster than
// skip. It returns a string's contents or a number's digits, and otherwise nil.
func (c *cursor) text() []byte {
	if c.err != nil {
		return nil
	}
	var v jsontext.Value
	if v, c.err = c.dec.ReadValue(); c.err != nil {
		return nil
	}
	switch v.Kind() {
	case '0':
		return v
	case '"':
		if bytes.IndexByte(v, '\\') < 0 {
			return v[1 : len(v)-1]
		}
		// The only error left is invalid UTF-8, which is replaced.
		c.unquoted, _ = jsontext.AppendUnquote(c.unquoted[:0], v)
		return c.unquoted
	}
	return nil
}

// enter consumes the opening of an object or array, or skips any other value.
func (c *cursor) enter(open jsontext.Kind) bool {
	if c.peek() != open {
		c.skip()
		return false
	}
	c.token()
	return true
}

// more reports whether another item follows, and otherwise consumes the end.
func (c *cursor) more(end jsontext.Kind) bool {
	if k := c.peek(); k != end && k != 0 {
		return true
	}
	c.token()
	return false
}

// members yields an object's member names. The loop must read each value.
func (c *cursor) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for ok := c.enter('{'); ok && c.more('}'); {
			ok = yield(c.text())
		}
	}
}

// elements yields once for each element of an array. The loop must read it.
func (c *cursor) elements() func(func() bool) {
	return func(yield func() bool) {
		for ok := c.enter('['); ok && c.more(']'); {
			ok = yield()
		}
	}
}
