package traces

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields that are read, from OTLP's trace.proto, resource.proto and
// common.proto. Each constant is a tag: a field's number and its wire type.
const (
	varint, fixed64, delimited = uint64(protowire.VarintType), uint64(protowire.Fixed64Type), uint64(protowire.BytesType)

	tagResourceSpans      = 1<<3 | delimited // of TracesData
	tagResource           = 1<<3 | delimited // of ResourceSpans
	tagScopeSpans         = 2<<3 | delimited
	tagResourceAttributes = 1<<3 | delimited // of Resource
	tagSpans              = 2<<3 | delimited // of ScopeSpans

	tagTraceID    = 1<<3 | delimited // of Span
	tagSpanID     = 2<<3 | delimited
	tagParentID   = 4<<3 | delimited
	tagName       = 5<<3 | delimited
	tagKind       = 6<<3 | varint
	tagStart      = 7<<3 | fixed64
	tagEnd        = 8<<3 | fixed64
	tagAttributes = 9<<3 | delimited

	tagKey    = 1<<3 | delimited // of KeyValue
	tagValue  = 2<<3 | delimited
	tagString = 1<<3 | delimited // of AnyValue
	tagInt    = 3<<3 | varint
	tagDouble = 4<<3 | fixed64
)

var errNotProtobuf = errors.New("it is not valid protobuf")

// A field is the value of a protobuf field: its bytes or its number.
type field struct {
	bytes  []byte
	number uint64
}

// fields yields each field of a message with its tag. An error ends every loop.
func (p *parser) fields(message []byte) iter.Seq2[uint64, field] {
	return func(yield func(uint64, field) bool) {
		for len(message) > 0 && p.err == nil {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				p.err = errNotProtobuf
				return
			}
			_, _, tagSize := protowire.ConsumeTag(message)
			var f field
			switch value := message[tagSize:size]; kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(value)
			case protowire.VarintType:
				f.number, _ = protowire.ConsumeVarint(value)
			case protowire.Fixed64Type:
				f.number, _ = protowire.ConsumeFixed64(value)
			}
			if !yield(protowire.EncodeTag(number, kind), f) {
				return
			}
			message = message[size:]
		}
	}
}

// repeated yields the messages that one field of a message holds.
func (p *parser) repeated(message []byte, wanted uint64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for tag, f := range p.fields(message) {
			if tag == wanted && !yield(f.bytes) {
				return
			}
		}
	}
}

// protoTraces reads a TracesData message. Logs and metrics are nested in the
// same way, and differ only in what stands for a span.
func (p *parser) protoTraces(message []byte) {
	before, others := p.to.spans, false
	for batch := range p.repeated(message, tagResourceSpans) {
		p.serviceName = ""
		for resource := range p.repeated(batch, tagResource) {
			p.protoAttributes(resource, tagResourceAttributes)
		}
		service := p.serviceName
		for scope := range p.repeated(batch, tagScopeSpans) {
			for span := range p.repeated(scope, tagSpans) {
				others = !p.protoSpan(span) || others
				p.flush(func(string) string { return service })
			}
		}
	}
	if others || p.to.spans == before {
		p.leaveOut()
	}
}

// protoSpan reports whether the message is a span.
func (p *parser) protoSpan(message []byte) bool {
	s := &p.span
	s.reset()
	for tag, f := range p.fields(message) {
		switch {
		case tag == tagTraceID && len(f.bytes) == 16:
			s.trace = idOf(f.bytes)
		case tag == tagSpanID && len(f.bytes) == 8:
			s.span = idOf(f.bytes).lo
		case tag == tagParentID && len(f.bytes) == 8:
			s.hasParent = idOf(f.bytes).lo != 0
		case tag == tagName:
			s.operation = append(s.operation[:0], f.bytes...)
		case tag == tagKind:
			s.setKind(strconv.AppendUint(p.value[:0], f.number, 10))
		case tag == tagStart:
			s.start = int64(f.number)
		case tag == tagEnd:
			s.duration = int64(f.number)
		}
	}
	if s.trace == (traceID{}) || s.start == 0 {
		return false
	}
	s.duration -= s.start
	p.recognised = true
	p.protoAttributes(message, tagAttributes)
	p.endSpan()
	return true
}

func (p *parser) protoAttributes(message []byte, tag uint64) {
	for pair := range p.repeated(message, tag) {
		key := attrIgnored
		for name := range p.repeated(pair, tagKey) {
			key = attributeOf(name)
		}
		if key == attrIgnored {
			continue
		}
		for value := range p.repeated(pair, tagValue) {
			for tag, f := range p.fields(value) {
				switch tag {
				case tagString:
					p.set(key, f.bytes)
				case tagInt:
					p.set(key, strconv.AppendInt(p.value[:0], int64(f.number), 10))
				case tagDouble:
					p.set(key, strconv.AppendFloat(p.value[:0], math.Float64frombits(f.number), 'g', -1, 64))
				}
			}
		}
	}
}

// idOf takes an id of at most 16 bytes.
func idOf(b []byte) traceID {
	var whole [16]byte
	copy(whole[16-len(b):], b)
	return traceID{binary.BigEndian.Uint64(whole[:]), binary.BigEndian.Uint64(whole[8:])}
}
