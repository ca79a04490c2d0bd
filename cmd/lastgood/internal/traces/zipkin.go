package traces

import (
	"errors"
	"time"
)

// zipkinSpan holds the members of a document that may be a span of Zipkin v2.
// Log lines use the same names, so they stay unparsed until the document is known.
type zipkinSpan struct {
	traceID, id, parentID, timestamp, duration []byte
	service                                    string
	typical                                    bool // it has a member that logs do not
}

// zipkinMember reads a member, and reports whether it is one of Zipkin's.
func (p *parser) zipkinMember(z *zipkinSpan, name []byte) bool {
	keep := func(into *[]byte) { *into = append((*into)[:0], p.text()...) }
	switch string(name) {
	case "traceId":
		keep(&z.traceID)
	case "id":
		keep(&z.id)
	case "parentId":
		keep(&z.parentID)
	case "timestamp":
		keep(&z.timestamp)
	case "duration":
		keep(&z.duration)
	case "name":
		keep(&p.span.operation)
	case "kind":
		p.span.setKind(p.text())
	case "localEndpoint":
		z.typical = true
		p.within("serviceName", func() { z.service = clip(p.text()) })
	case "tags":
		z.typical = z.typical || p.peek() == '{'
		p.attributes()
	case "binaryAnnotations":
		p.err = errors.New("this is Zipkin v1; export from Zipkin's /api/v2/traces")
	default:
		return false
	}
	return true
}

// endZipkinSpan keeps the document just read if it is a span, and reports whether it was.
func (p *parser) endZipkinSpan(z *zipkinSpan) bool {
	if !z.typical || len(z.traceID) == 0 || len(z.id) == 0 || p.err != nil {
		return false
	}
	s := &p.span
	s.trace, s.span, s.hasParent = p.parseID(z.traceID), p.parseID(z.id).lo, p.parseID(z.parentID).lo != 0
	s.start = p.parseInteger(z.timestamp) * int64(time.Microsecond)
	s.duration = p.parseInteger(z.duration) * int64(time.Microsecond)
	p.recognised = true
	p.endSpan()
	p.flush(func(string) string { return z.service })
	return true
}
