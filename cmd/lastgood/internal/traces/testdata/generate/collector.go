package main

import (
	"context"
	"path/filepath"

	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/featuregate"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// writeCollectorFiles runs the Collector's file exporter in each of its binary modes.
func writeCollectorFiles(ctx context.Context, dir string, received []ptrace.Traces) {
	for _, mode := range []struct {
		file, format, compression string
		native                    bool
	}{
		{"collector-proto.bin", "proto", "", false},
		{"collector-proto-zstd.bin", "proto", "zstd", false},
		{"collector-json-zstd.bin", "json", "zstd", false},
		{"collector-proto-native.zst", "proto", "zstd", true},
		{"collector-json-native.zst", "json", "zstd", true},
	} {
		check(featuregate.GlobalRegistry().Set("exporter.file.nativeCompression", mode.native))
		factory := fileexporter.NewFactory()
		config := factory.CreateDefaultConfig().(*fileexporter.Config)
		config.Path, config.FormatType, config.Compression = filepath.Join(dir, mode.file), mode.format, mode.compression
		exporter := must(factory.CreateTraces(ctx, exportertest.NewNopSettings(factory.Type()), config))
		check(exporter.Start(ctx, componenttest.NewNopHost()))
		for _, traces := range received {
			check(exporter.ConsumeTraces(ctx, traces))
		}
		check(exporter.Shutdown(ctx))
	}
	writeOtherSignals(ctx, filepath.Join(dir, "collector-proto-others.bin"))
}

// writeOtherSignals writes a log and a metric whose fields look like a span's.
func writeOtherSignals(ctx context.Context, path string) {
	logs, metrics := plog.NewLogs(), pmetric.NewMetrics()
	line := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	line.SetTimestamp(1)
	line.SetTraceID([16]byte{0xff, 0xff})
	metric := metrics.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName("sixteen.letters!")
	metric.SetDescription("8 bytes.")
	metric.SetEmptySum().DataPoints().AppendEmpty().SetIntValue(1)

	factory := fileexporter.NewFactory()
	config, settings := factory.CreateDefaultConfig().(*fileexporter.Config), exportertest.NewNopSettings(factory.Type())
	config.Path, config.FormatType = path, "proto"
	logExporter, metricExporter := must(factory.CreateLogs(ctx, settings, config)), must(factory.CreateMetrics(ctx, settings, config))
	check(logExporter.Start(ctx, componenttest.NewNopHost()))
	check(logExporter.ConsumeLogs(ctx, logs))
	check(metricExporter.ConsumeMetrics(ctx, metrics))
	check(logExporter.Shutdown(ctx))
}
