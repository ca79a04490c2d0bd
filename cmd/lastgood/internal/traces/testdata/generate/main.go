// Command generate writes the trace fixtures: one scripted incident, through
// the real exporters and converters. It is a module of its own so that the
// Collector and Jaeger stay out of the project's go.mod.
//
//	go run . ..
//
// The stdouttrace file is named after the exporter's version. To write the
// shape of an older one, run a copy of this module after
//
//	go get go.opentelemetry.io/otel/exporters/stdout/stdouttrace@v1.47.0
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	jaegermodel "github.com/jaegertracing/jaeger-idl/model/v1"
	jaegerjson "github.com/jaegertracing/jaeger/model/converter/json"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/jaeger"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate DIRECTORY")
	}
	ctx := context.Background()
	write := func(name string, data []byte) { check(os.WriteFile(filepath.Join(os.Args[1], name), data, 0o644)) }
	gateway, bank := incident()

	var stdout bytes.Buffer
	check(must(stdouttrace.New(stdouttrace.WithWriter(&stdout))).ExportSpans(ctx, append(bank, gateway...)))
	write("stdouttrace-"+stdouttraceVersion()+".json", stdout.Bytes())

	// Each service has its own file, and the gateway's holds the root spans.
	c := &collector{}
	otlp := must(otlptrace.New(ctx, c))
	check(otlp.ExportSpans(ctx, bank[len(bank)/2:]))
	check(otlp.ExportSpans(ctx, bank[:len(bank)/2]))
	write("otlp-bank.json", c.file.Bytes())
	c.file.Reset()
	check(otlp.ExportSpans(ctx, gateway))
	write("otlp-gateway.json", c.file.Bytes())

	write("jaeger.json", jaegerExport(c.received))
	write("tempo-v1.json", tempoExport(c.received, false))
	write("tempo-v2.json", tempoExport(c.received, true))
	write("grafana.json", grafanaExport(c.received))
	write("zipkin.json", zipkinExport(ctx, append(bank, gateway...)))
	writeCollectorFiles(ctx, os.Args[1], c.received)
}

// collector does what the Collector does between its OTLP receiver and its
// file exporter, with the same marshallers.
type collector struct {
	file     bytes.Buffer
	received []ptrace.Traces
}

func (*collector) Start(context.Context) error { return nil }
func (*collector) Stop(context.Context) error  { return nil }

func (c *collector) UploadTraces(_ context.Context, spans []*tracepb.ResourceSpans) error {
	wire := must(proto.Marshal(&tracepb.TracesData{ResourceSpans: spans}))
	traces := must(new(ptrace.ProtoUnmarshaler).UnmarshalTraces(wire))
	c.received = append(c.received, traces)
	c.file.Write(must(new(ptrace.JSONMarshaler).MarshalTraces(traces)))
	return c.file.WriteByte('\n')
}

// jaegerExport converts as Jaeger does on receipt, and then as its query API
// does for the "Download JSON" button.
func jaegerExport(received []ptrace.Traces) []byte {
	var traces []*jaegermodel.Trace
	byID := map[jaegermodel.TraceID]*jaegermodel.Trace{}
	for _, td := range received {
		for _, batch := range jaeger.ProtoFromTraces(td) {
			for _, span := range batch.Spans {
				span.Process = batch.Process
				if byID[span.TraceID] == nil {
					byID[span.TraceID] = &jaegermodel.Trace{}
					traces = append(traces, byID[span.TraceID])
				}
				byID[span.TraceID].Spans = append(byID[span.TraceID].Spans, span)
			}
		}
	}
	var data []any
	for _, t := range traces {
		data = append(data, jaegerjson.FromDomain(t))
	}
	return must(json.Marshal(map[string]any{"data": data}))
}

func stdouttraceVersion() string {
	info, _ := debug.ReadBuildInfo()
	for _, dep := range info.Deps {
		if strings.HasSuffix(dep.Path, "/stdouttrace") {
			return dep.Version
		}
	}
	panic("stdouttrace is not among the dependencies")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
