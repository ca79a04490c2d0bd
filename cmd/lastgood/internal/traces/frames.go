package traces

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// With format: proto or compression: zstd, the Collector's file exporter writes
// each batch as a message, after its length in four big-endian bytes.

// maxMessageBytes bounds one message, which is held whole, before and after
// decompression. The Collector's receivers accept 4 to 20 MiB by default.
const maxMessageBytes = 128 << 20

// messageStarts are the first bytes of zstd, of OTLP's protobuf, and of JSON.
const messageStarts = "\x28\x0a{["

// isFramed judges a file by its first five bytes. No text begins with a byte as
// low as the first of a length. An empty batch has the length zero.
func isFramed(head []byte) bool {
	if len(head) < 5 {
		return false
	}
	size := binary.BigEndian.Uint32(head)
	return size == 0 || size <= maxMessageBytes && strings.IndexByte(messageStarts, head[4]) >= 0
}

func (p *parser) readFrames(r io.Reader) error {
	decoder, err := newZstdReader(nil)
	if err != nil {
		return err
	}
	defer decoder.Close()
	var (
		frame bytes.Buffer
		plain []byte
	)
	for {
		var size uint32
		err := binary.Read(r, binary.BigEndian, &size)
		if errors.Is(err, io.EOF) {
			return nil
		}
		p.message++
		if err == nil {
			err = readFrame(&frame, r, size)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.place(), err)
		}
		message := frame.Bytes()
		if bytes.HasPrefix(message, []byte(zstdMagic)) {
			if plain, err = decoder.DecodeAll(message, plain[:0]); err != nil {
				return damaged(p.place(), err)
			}
			message = plain
		}
		if err := p.readMessage(message); err != nil {
			return err
		}
	}
}

// readFrame grows the buffer as bytes come, so a wrong length costs no memory.
func readFrame(into *bytes.Buffer, r io.Reader, size uint32) error {
	if size > maxMessageBytes {
		return fmt.Errorf("its length is %d bytes, over the limit of %d MiB; the file is damaged, or has another format after this point",
			size, maxMessageBytes>>20)
	}
	into.Reset()
	_, err := io.CopyN(into, r, int64(size))
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (p *parser) readMessage(message []byte) error {
	switch {
	case len(message) == 0:
		return nil
	case message[0] == '{' || message[0] == '[':
		err := p.readJSON(bytes.NewReader(message))
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return damaged(p.place(), err)
		}
		return err
	}
	p.documents++
	p.protoTraces(message)
	if p.err != nil {
		return fmt.Errorf("%s: %w", p.place(), p.err)
	}
	return nil
}

// damaged does not wrap its cause. A whole message that ends too early is no cut
// file: more may follow it, and that must not be dropped with a mere warning.
func damaged(place string, cause error) error {
	return fmt.Errorf("%s is damaged or too large (%s)", place, cause.Error())
}
