package traces

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const knownFormats = "expected a file of the Collector's file exporter, the output of stdouttrace, " +
	"or the JSON of Tempo, Grafana, Jaeger or Zipkin v2"

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"

	maxLayers = 3 // of compression around a file
)

// Read adds the spans of one input, which name identifies in messages. An
// input that is cut short, as one still being written is, gives a warning in
// the report, and so does a part of it that is skipped. Any other fault is an error.
func (a *Analysis) Read(name string, r io.Reader) error {
	p := &parser{to: a}
	err := p.readLayer(r, 0)
	if p.misencoded {
		a.warn("%s has names that are not UTF-8, shown with \uFFFD; save it as UTF-8", name)
	}
	if p.partial {
		a.warn("%s has a trace that Tempo marked as partial, so some of its spans are missing", name)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		a.warn("%s is cut short at %s, perhaps because it is still being written; the spans before the cut are counted", name, p.place())
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case p.documents == 0:
		a.warn("%s is empty", name)
	case !p.recognised && p.message == 0:
		return fmt.Errorf("%s: unknown format: it is JSON, but holds no spans; %s", name, knownFormats)
	case !p.recognised:
		return fmt.Errorf("%s: its %d messages hold no spans; they may be logs or metrics", name, p.message)
	}
	if p.skipped > 0 {
		a.warn("%s: %d parts are not spans in a known format and are left out, the first at %s", name, p.skipped, p.firstSkipped)
	}
	return a.byTrace.err
}

// readLayer takes off compression, and reads what is inside.
func (p *parser) readLayer(r io.Reader, depth int) error {
	buffered := bufio.NewReaderSize(r, 256<<10)
	head, err := buffered.Peek(5)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case depth > maxLayers:
		return fmt.Errorf("it is compressed more than %d times", maxLayers)
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		inner, err := gzip.NewReader(buffered)
		if err != nil {
			return fmt.Errorf("reading the gzip header: %w", err)
		}
		return p.readLayer(inner, depth+1)
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		inner, err := newZstdReader(buffered)
		if err != nil {
			return err
		}
		defer inner.Close()
		return p.readLayer(inner, depth+1)
	case isFramed(head):
		return p.readFrames(buffered)
	}
	return p.readJSON(buffered)
}

func newZstdReader(r io.Reader) (*zstd.Decoder, error) {
	return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxMessageBytes))
}

// place says how far the input has been read.
func (p *parser) place() string {
	if p.message > 0 {
		return fmt.Sprint("message ", p.message)
	}
	return fmt.Sprint("line ", p.line())
}

// leaveOut counts a part of the input that may hold spans which were not read.
func (p *parser) leaveOut() {
	if p.err != nil {
		return
	}
	if p.skipped++; p.skipped == 1 {
		p.firstSkipped = p.place()
	}
}
