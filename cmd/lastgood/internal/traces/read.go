package traces

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const knownFormats = "expected OTLP JSON (the Collector's file exporter with format: json), " +
	"the output of stdouttrace, or Jaeger's JSON export, plain or gzipped"

// Read adds the spans of one input, which name identifies in messages. An
// input that is cut short, as one still being written is, gives a warning in
// the report. Any other fault is an error.
func (a *Analysis) Read(name string, r io.Reader) error {
	buffered := bufio.NewReaderSize(r, 256<<10)
	r = buffered
	switch magic, _ := buffered.Peek(4); { // a read error comes back on the next read
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return fmt.Errorf("%s: reading the gzip header: %w", name, err)
		}
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		return fmt.Errorf("%s: the file is compressed with zstd; pipe it through \"zstd -dc\"", name)
	}
	lines := &lineCounter{r: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
	p := &parser{to: a}
	p.dec = jsontext.NewDecoder(lines, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for p.err == nil {
		p.document()
	}

	if p.misencoded {
		a.warn("%s has names that are not UTF-8, shown with \uFFFD; save it as UTF-8", name)
	}
	var syntax *jsontext.SyntacticError
	unread := p.dec.UnreadBuffer()
	if errors.As(p.err, &syntax) {
		unread = unread[min(max(syntax.ByteOffset-p.dec.InputOffset(), 0), int64(len(unread))):]
	}
	line := 1 + lines.count - bytes.Count(unread, []byte("\n"))

	switch ended, cut := errors.Is(p.err, io.EOF), errors.Is(p.err, io.ErrUnexpectedEOF); {
	case ended && p.dec.InputOffset() == 0:
		a.warn("%s is empty", name)
	case ended && !p.recognised:
		return fmt.Errorf("%s: unknown format: it is JSON, but holds no spans; %s", name, knownFormats)
	case cut:
		a.warn("%s is cut short at line %d, perhaps because it is still being written; the spans before the cut are counted", name, line)
	case syntax != nil && !p.recognised:
		return fmt.Errorf("%s: unknown format: line %d is not JSON (%w); %s", name, line, syntax.Err, knownFormats)
	case syntax != nil:
		return fmt.Errorf("%s: line %d is not valid JSON (%w); remove it if it is other output, or a cut line with more written after it", name, line, syntax.Err)
	case !ended:
		return fmt.Errorf("%s: line %d: %w", name, line, p.err)
	}
	return a.byTrace.err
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
