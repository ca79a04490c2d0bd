package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/exporters/zipkin" //nolint:staticcheck // deprecated, but its users have files to read
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// zipkinExport returns what OpenTelemetry's exporter posts to Zipkin.
func zipkinExport(ctx context.Context, spans []sdktrace.ReadOnlySpan) []byte {
	posted := make(chan []byte, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		posted <- must(io.ReadAll(r.Body))
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	check(must(zipkin.New(server.URL)).ExportSpans(ctx, spans))
	return append(<-posted, '\n')
}

// tempoExport stands in for Tempo, which answers in protobuf's own JSON mapping,
// with base64 ids. Its /api/traces renames the first member (MarshalToJSONV1 in
// pkg/tempopb), and its /api/v2/traces adds an envelope.
func tempoExport(received []ptrace.Traces, v2 bool) (out []byte) {
	for _, traces := range received {
		var message tracepb.TracesData
		check(proto.Unmarshal(must(new(ptrace.ProtoMarshaler).MarshalTraces(traces)), &message))
		var compact bytes.Buffer
		check(json.Compact(&compact, must(protojson.Marshal(&message))))
		body := strings.Replace(compact.String(), `"resourceSpans":`, `"batches":`, 1)
		if v2 {
			body = `{"trace":` + compact.String() + `,"metrics":{"inspectedBytes":"4096"}}`
		}
		out = append(out, body+"\n"...)
	}
	return out
}

type object = map[string]any

// grafanaExport stands in for Grafana's download of a trace, which is made in
// the browser (transformToOTLP): OTLP's older names, hexadecimal ids, and times
// that have been through floating-point milliseconds.
func grafanaExport(received []ptrace.Traces) []byte {
	nanos := func(t pcommon.Timestamp) float64 { return float64(t) / 1e6 * 1e6 }
	var batches []object
	for _, traces := range received {
		for _, batch := range traces.ResourceSpans().All() {
			var spans []object
			for _, span := range batch.ScopeSpans().At(0).Spans().All() {
				spans = append(spans, object{
					"traceId": span.TraceID().String(), "spanId": span.SpanID().String(), "parentSpanId": span.ParentSpanID().String(),
					"traceState": "", "name": span.Name(), "kind": int(span.Kind()), "attributes": grafanaAttributes(span.Attributes()),
					"startTimeUnixNano": nanos(span.StartTimestamp()), "endTimeUnixNano": nanos(span.EndTimestamp()),
					"droppedAttributesCount": 0, "status": object{"code": int(span.Status().Code()), "message": ""},
				})
			}
			batches = append(batches, object{
				"resource":                    object{"attributes": grafanaAttributes(batch.Resource().Attributes()), "droppedAttributesCount": 0},
				"instrumentationLibrarySpans": []object{{"spans": spans, "instrumentationLibrary": object{"name": "incident"}}},
			})
		}
	}
	return must(json.Marshal(object{"batches": batches}))
}

func grafanaAttributes(attributes pcommon.Map) []object {
	list := []object{}
	for key, v := range attributes.All() {
		value := object{"stringValue": v.AsString()}
		if v.Type() == pcommon.ValueTypeDouble {
			value = object{"doubleValue": v.Double()}
			if v.Double() == math.Trunc(v.Double()) { // JavaScript has one kind of number
				value = object{"intValue": v.Double()}
			}
		}
		list = append(list, object{"key": key, "value": value})
	}
	return list
}
