package traces

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// span is the span being read. Its buffers are reused.
type span struct {
	record
	hasParent, isEntry                            bool
	operation, process, method, origin, ageDigits []byte
}

func (s *span) reset() {
	*s = span{operation: s.operation[:0], process: s.process[:0], method: s.method[:0], origin: s.origin[:0], ageDigits: s.ageDigits[:0]}
}

// setKind takes OTLP's number or name for a kind, Jaeger's or Zipkin's. stdouttrace uses OTLP's numbers.
func (s *span) setKind(kind []byte) {
	switch string(bytes.TrimSuffix(kind, []byte(".0"))) {
	case "2", "SPAN_KIND_SERVER", "server", "SERVER", "5", "SPAN_KIND_CONSUMER", "consumer", "CONSUMER":
		s.isEntry = true
	}
}

// held is a record that waits for its service's name, which may come later in the document.
type held struct {
	record
	name, process string
}

// parser turns one input into records. formats.go, zipkin.go and proto.go have its grammars.
type parser struct {
	cursor
	to          *Analysis
	recognised  bool // it has met a document in a known format
	misencoded  bool // a name was not UTF-8
	partial     bool // Tempo says that it left spans out
	span        span
	held        []held
	serviceName string
	value       []byte

	lines              lineCounter
	message            int // the number of the current one, in a framed file
	documents, skipped int
	firstSkipped       string // its place
}

// endSpan keeps the span just read, if it is a call or may name a request.
func (p *parser) endSpan() {
	s := &p.span
	if p.err != nil {
		return
	}
	if s.trace == (traceID{}) {
		if len(s.origin) > 0 {
			p.to.malformed++
		}
		return
	}
	p.to.spans++
	hold := func(as role, name []byte) {
		s.role = as
		p.misencoded = p.misencoded || !utf8.Valid(name)
		p.held = append(p.held, held{s.record, clip(name), string(s.process)})
	}
	switch {
	case !s.hasParent:
		hold(roleRoot, s.operation)
	case s.isEntry:
		hold(roleEntry, s.operation)
	}
	if len(s.origin) == 0 {
		return
	}
	if s.completeCall() {
		hold(roleCall, s.method)
		if s.outcome == fromFallback && math.IsNaN(s.age) {
			p.to.ageless++
		}
	} else {
		p.to.malformed++
	}
}

// completeCall fills in the record of a call, and reports whether the span is a usable one.
func (s *span) completeCall() bool {
	s.age = math.NaN()
	switch string(s.origin) {
	case "backend":
		s.outcome = fromBackend
	case "fallback":
		s.outcome = fromFallback
		if age, err := strconv.ParseFloat(string(s.ageDigits), 64); err == nil && age <= time64Seconds {
			s.age = max(age, 0) // clocks differ between the writer and the reader
		}
	case "none":
		if s.outcome = unanswered; reasons[s.reason] == "canceled" {
			s.outcome = canceled
		}
	default:
		return false
	}
	s.duration = max(s.duration, 0)
	return len(s.method) > 0 && s.start > 0
}

// time64Seconds is the longest time.Duration, and so the greatest real age.
const time64Seconds = math.MaxInt64 / 1e9

// flush hands over the held records. After an error their service may be
// unread, and those are dropped rather than filed under the wrong name.
func (p *parser) flush(serviceOf func(process string) string) {
	for _, h := range p.held {
		service := serviceOf(h.process)
		if service == "" && p.err != nil {
			continue
		}
		if err := p.to.add(h.record, label{service, h.name}); err != nil {
			p.err = err
			break
		}
	}
	p.held = p.held[:0]
}

// within calls read for one member of an object, and skips the others.
func (p *parser) within(member string, read func()) {
	for name := range p.members() {
		if string(name) == member {
			read()
		} else {
			p.skip()
		}
	}
}

type attribute uint8

const (
	attrIgnored attribute = iota
	attrMethod
	attrOrigin
	attrReason
	attrTier
	attrAge
	attrKind
	attrService
	attrUnread // the key has not come yet
)

func attributeOf(key []byte) attribute {
	switch string(key) {
	case "lastgood.method":
		return attrMethod
	case "lastgood.origin":
		return attrOrigin
	case "lastgood.reason":
		return attrReason
	case "lastgood.tier":
		return attrTier
	case "lastgood.age":
		return attrAge
	case "span.kind":
		return attrKind
	case "service.name":
		return attrService
	}
	return attrIgnored
}

// attributes reads a set of attributes in any of its shapes:
//
//	[{"key":K, "value":{"stringValue":V}}]     OTLP
//	[{"key":K, "type":T, "value":V}]           Jaeger
//	[{"Key":K, "Value":{"Type":T, "Value":V}}] stdouttrace up to v1.47
//	[{K:V}] and {K:V}                          stdouttrace from v1.48, and Zipkin
func (p *parser) attributes() {
	if p.peek() == '{' {
		for name := range p.members() {
			p.set(attributeOf(name), p.text())
		}
		return
	}
	for range p.elements() {
		key := attrUnread
		p.value = p.value[:0]
		for name := range p.members() {
			switch string(name) {
			case "key", "Key":
				key = attributeOf(p.text())
			case "value", "Value":
				p.attributeValue(key)
			default:
				p.set(attributeOf(name), p.text())
			}
		}
		p.set(key, p.value)
	}
}

func (p *parser) attributeValue(key attribute) {
	if key == attrIgnored || p.peek() != '{' {
		p.value = append(p.value[:0], p.text()...)
		return
	}
	for name := range p.members() {
		if string(name) == "Type" {
			p.text()
		} else {
			p.value = append(p.value[:0], p.text()...)
		}
	}
}

func (p *parser) set(key attribute, value []byte) {
	switch s := &p.span; key {
	case attrMethod:
		s.method = append(s.method[:0], value...)
	case attrOrigin:
		s.origin = append(s.origin[:0], value...)
	case attrReason:
		s.reason = codeOf(reasons[:], value)
	case attrTier:
		s.tier = codeOf(tiers[:], value)
	case attrAge:
		s.ageDigits = append(s.ageDigits[:0], value...)
	case attrKind:
		s.setKind(value)
	case attrService:
		p.serviceName = clip(value)
	}
}

// service reads a resource's attributes and returns its service.name.
func (p *parser) service() string {
	p.serviceName = ""
	p.attributes()
	return p.serviceName
}

// id reads a trace or span id.
func (p *parser) id() traceID { return p.parseID(p.text()) }

// parseID takes hexadecimal, from which Jaeger drops the leading zeros, or
// base64, as Tempo writes. That is padded for both 8 and 16 bytes.
func (p *parser) parseID(digits []byte) (id traceID) {
	if bytes.HasSuffix(digits, []byte("=")) {
		raw, err := base64.StdEncoding.AppendDecode(make([]byte, 0, 18), digits)
		if err == nil && (len(raw) == 8 || len(raw) == 16) {
			return idOf(raw)
		}
	}
	ok := len(digits) <= 32
	for _, c := range digits {
		v := hexValues[c]
		ok = ok && v < 16
		id = traceID{id.hi<<4 | id.lo>>60, id.lo<<4 | uint64(v)}
	}
	if !ok {
		p.err = fmt.Errorf("the id %q is neither hexadecimal nor the base64 of 8 or 16 bytes", clip(digits))
	}
	return id
}

// hexValues is a table because ids are random, so a branch on each digit is mispredicted.
var hexValues = func() (table [256]byte) {
	for c := range table {
		table[c] = 16
		if v, err := strconv.ParseUint(string(rune(c)), 16, 4); err == nil {
			table[c] = byte(v)
		}
	}
	return table
}()

// integer reads a time or duration, which OTLP writes as a string.
func (p *parser) integer() int64 { return p.parseInteger(p.text()) }

func (p *parser) parseInteger(digits []byte) int64 {
	// Grafana keeps milliseconds as floats, so its microseconds may have a fraction.
	whole, fraction, _ := bytes.Cut(digits, []byte("."))
	n, err := strconv.ParseInt(string(whole), 10, 64)
	if err != nil && len(digits) > 0 || bytes.ContainsAny(fraction, "eE") {
		p.err = fmt.Errorf("the time %q is not a whole number; use the file as it was exported, since some JSON tools round large numbers", clip(digits))
	}
	return n
}

// clip copies a name, cut to a length that bounds the table of names.
func clip(name []byte) string {
	const limit = 200
	if len(name) > limit {
		return strings.ToValidUTF8(string(name[:limit]), "") + "…"
	}
	return strings.ToValidUTF8(string(name), "\uFFFD")
}
