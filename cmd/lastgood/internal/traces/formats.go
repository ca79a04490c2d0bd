package traces

import "time"

// document reads one value. It reports whether that is in a known format, or is
// a log line or a metric. The formats' member names do not overlap, so nothing
// is sniffed and one file may mix them.
func (p *parser) document() (known bool) {
	if p.peek() == '[' {
		for range p.elements() {
			known = p.document() || known
		}
		return known
	}
	var (
		service   string            // stdouttrace's
		processes map[string]string // Jaeger's
		zipkin    zipkinSpan
		isSpan    bool
		isOther   bool
	)
	p.span.reset()
	for name := range p.members() {
		switch string(name) {
		case "resourceSpans", "batches": // Tempo's first API and Grafana keep the older name
			p.recognised, known = true, true
			for range p.elements() {
				p.otlpResource()
			}
		case "result", "data", "trace": // the envelopes of Jaeger's and Tempo's APIs
			known = p.document() || known
		case "status":
			p.partial = string(p.text()) == "PARTIAL" && known || p.partial
		case "spans":
			for range p.elements() {
				p.jaegerSpan()
			}
		case "processes":
			p.recognised, known = true, true
			processes = p.jaegerProcesses()
		case "SpanContext":
			p.recognised, known, isSpan = true, true, true
			p.stdoutContext()
		case "Resource":
			service = p.service()
		case "level", "severity", "msg", "Severity", "ScopeMetrics", "resourceLogs", "resourceMetrics", "resourceProfiles":
			isOther = true
			p.skip()
		default:
			if !p.zipkinMember(&zipkin, name) {
				p.stdoutMember(name)
			}
		}
	}
	switch {
	case isSpan:
		p.endSpan()
		p.flush(func(string) string { return service })
	case !known && !isOther && p.endZipkinSpan(&zipkin):
		return true
	default:
		p.flush(func(process string) string { return processes[process] })
	}
	return known || isOther
}

// otlpResource reads a ResourceSpans message of OTLP JSON.
func (p *parser) otlpResource() {
	var service string
	known := false
	flush := func() { p.flush(func(string) string { return service }) }
	for name := range p.members() {
		switch string(name) {
		case "resource":
			p.within("attributes", func() { service = p.service() })
			known = true
		case "scopeSpans", "instrumentationLibrarySpans": // Grafana keeps the older name
			for range p.elements() {
				p.within("spans", func() {
					for range p.elements() {
						if p.otlpSpan(); known {
							flush()
						}
					}
				})
			}
		case "schemaUrl":
			p.skip()
		default:
			p.skip()
			p.leaveOut()
		}
	}
	flush()
}

func (p *parser) otlpSpan() {
	s := &p.span
	s.reset()
	var end int64
	for name := range p.members() {
		switch string(name) {
		case "traceId":
			s.trace = p.id()
		case "spanId":
			s.span = p.id().lo
		case "parentSpanId":
			s.hasParent = p.id().lo != 0
		case "name":
			s.operation = append(s.operation[:0], p.text()...)
		case "kind":
			s.setKind(p.text())
		case "startTimeUnixNano":
			s.start = p.integer()
		case "endTimeUnixNano":
			end = p.integer()
		case "attributes":
			p.attributes()
		default:
			p.text()
		}
	}
	s.duration = end - s.start
	if s.trace == (traceID{}) {
		p.leaveOut()
	}
	p.endSpan()
}

func (p *parser) stdoutContext() {
	for name := range p.members() {
		switch string(name) {
		case "TraceID":
			p.span.trace = p.id()
		case "SpanID":
			p.span.span = p.id().lo
		default:
			p.text()
		}
	}
}

// stdoutMember reads a member of a document that may be a span of stdouttrace.
func (p *parser) stdoutMember(name []byte) {
	s := &p.span
	// A time that does not parse stays zero, which endSpan reports for a call.
	instant := func() int64 {
		var t time.Time
		if t.UnmarshalText(p.text()) != nil || t.IsZero() {
			return 0
		}
		return t.UnixNano()
	}
	switch string(name) {
	case "Name":
		s.operation = append(s.operation[:0], p.text()...)
	case "Parent":
		p.within("SpanID", func() { s.hasParent = p.id().lo != 0 })
	case "SpanKind":
		s.setKind(p.text())
	case "StartTime":
		s.start = instant()
		s.duration -= s.start
	case "EndTime":
		s.duration += instant()
	case "Attributes":
		p.attributes()
	case "Status", "Events", "Links", "InstrumentationScope", "InstrumentationLibrary":
		p.text()
	default:
		p.skip()
	}
}

func (p *parser) jaegerSpan() {
	s := &p.span
	s.reset()
	for name := range p.members() {
		switch string(name) {
		case "traceID":
			s.trace = p.id()
		case "spanID":
			s.span = p.id().lo
		case "references": // a link is a reference too, of type FOLLOWS_FROM
			for range p.elements() {
				p.within("refType", func() { s.hasParent = string(p.text()) == "CHILD_OF" || s.hasParent })
			}
		case "operationName":
			s.operation = append(s.operation[:0], p.text()...)
		case "startTime":
			s.start = p.integer() * int64(time.Microsecond)
		case "duration":
			s.duration = p.integer() * int64(time.Microsecond)
		case "tags":
			p.attributes()
		case "processID":
			s.process = append(s.process[:0], p.text()...)
		default:
			p.text()
		}
	}
	p.endSpan()
}

// jaegerProcesses maps the process ids of a trace to their services.
func (p *parser) jaegerProcesses() map[string]string {
	services := map[string]string{}
	for name := range p.members() {
		id := string(name)
		p.within("serviceName", func() { services[id] = clip(p.text()) })
	}
	return services
}
