package traces

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readJSON reads JSON values until r ends.
func (p *parser) readJSON(r io.Reader) error {
	p.lines = lineCounter{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
	p.dec = jsontext.NewDecoder(&p.lines, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for p.err == nil {
		p.topLevel()
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](p.err)
	switch {
	case errors.Is(p.err, io.EOF):
		p.err = nil
		return nil
	case isSyntax && errors.Is(p.err, io.ErrUnexpectedEOF):
		return io.ErrUnexpectedEOF
	case isSyntax && !p.recognised:
		return fmt.Errorf("unknown format: %s is not JSON (%w); %s", p.place(), syntax.Err, knownFormats)
	case isSyntax:
		return fmt.Errorf("%s is not valid JSON (%w); remove it if it is other output, or a cut line with more written after it",
			p.place(), syntax.Err)
	}
	return fmt.Errorf("%s: %w", p.place(), p.err)
}

// topLevel reads one document, or an array of them as Zipkin and "jq --slurp" write it.
func (p *parser) topLevel() {
	kind := p.peek()
	if kind != 0 {
		p.documents++
	}
	if kind != '[' {
		if !p.document() {
			p.leaveOut()
		}
		return
	}
	for range p.elements() {
		p.topLevel()
	}
}

// line returns the line that is being read, or the one with the syntax error.
func (p *parser) line() int {
	if p.dec == nil {
		return 1
	}
	unread := p.dec.UnreadBuffer()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](p.err); ok {
		unread = unread[min(max(syntax.ByteOffset-p.dec.InputOffset(), 0), int64(len(unread))):]
	}
	return 1 + p.lines.count - bytes.Count(unread, []byte("\n"))
}

type lineCounter struct {
	r     io.Reader
	count int
}

func (l *lineCounter) Read(b []byte) (int, error) {
	n, err := l.r.Read(b)
	l.count += bytes.Count(b[:n], []byte("\n"))
	return n, err
}
