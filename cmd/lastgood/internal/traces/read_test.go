package traces

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

func fixture(t testing.TB, names ...string) (data string) {
	t.Helper()
	for _, name := range names {
		b, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		data += string(b)
	}
	return data
}

// exports returns the same incident from each exporter that writes JSON.
func exports(t testing.TB) map[string]string {
	return map[string]string{
		"otlp":            fixture(t, "otlp-bank.json", "otlp-gateway.json"),
		"tempo-v1":        fixture(t, "tempo-v1.json"),
		"tempo-v2":        fixture(t, "tempo-v2.json"),
		"grafana":         fixture(t, "grafana.json"),
		"zipkin":          fixture(t, "zipkin.json"),
		"jaeger":          fixture(t, "jaeger.json"),
		"stdouttrace-old": fixture(t, "stdouttrace-v1.47.0.json"),
		"stdouttrace-new": fixture(t, "stdouttrace-v1.48.0.json"),
	}
}

func analyse(a *Analysis, files ...string) (*Report, error) {
	defer a.Close()
	for _, f := range files {
		if err := a.Read("input", strings.NewReader(f)); err != nil {
			return nil, err
		}
	}
	return a.Report()
}

func report(t testing.TB, files ...string) *Report {
	t.Helper()
	r, err := analyse(New(nil), files...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// The expected values are read off the script in testdata/generate/incident.go.
func TestEveryExporterGivesTheIncident(t *testing.T) {
	at := func(second int) time.Time { return time.Date(2026, 3, 2, 9, 0, second, 0, time.UTC) }
	id := func(n int) string { return fmt.Sprintf("%032x", n) }
	want := Method{
		Service: "bank", Name: "balance",
		Counts:        Counts{Calls: 10, Backend: 3, Fallback: 4, Unanswered: 2, Canceled: 1},
		FallbackShare: 0.4,
		Reasons: map[string]map[string]int64{
			"backend": {"gone": 1}, "fallback": {"outage": 1, "timeout": 1, "open": 2},
			"unanswered": {"open": 1, "throttled": 1}, "canceled": {"canceled": 1},
		},
		Tiers: map[string]int64{"memory": 1, "store": 3},
		Age:   &Summary{Range{20, 86400.5}, 40, 86400.5, 86400.5},
		Latency: map[string]*Summary{
			"backend":    {Range{0.02, 0.03}, 0.02, 0.03, 0.03},
			"fallback":   {Range{0.002, 0.9}, 0.002, 0.9, 0.9},
			"unanswered": {Range{0.001, 0.003}, 0.001, 0.003, 0.003},
			"canceled":   {Range{0.005, 0.005}, 0.005, 0.005, 0.005},
		},
		OutageCount: 2,
		Outages: []Outage{
			{at(20), at(55), new(at(60)), Counts{Calls: 5, Fallback: 4, Unanswered: 1}, map[string]int64{"outage": 1, "timeout": 1, "open": 3}},
			{at(200), at(200), nil, Counts{Calls: 1, Unanswered: 1}, map[string]int64{"throttled": 1}},
		},
		Roots: []Root{
			{
				Service: "gateway", Operation: "GET /home", Requests: 7, Stale: 2, Unanswered: 1,
				StaleExamples:      []Example{{id(4), at(30), "timeout", new(86400.5)}, {id(3), at(20), "outage", new(20.0)}},
				UnansweredExamples: []Example{{id(10), at(200), "throttled", nil}},
			},
			{
				Service: "gateway", Operation: "GET /café", Requests: 2, Stale: 1, Unanswered: 1,
				StaleExamples:      []Example{{id(5), at(40), "open", new(40.0)}},
				UnansweredExamples: []Example{{id(6), at(50), "open", nil}},
			},
			{
				Service: "bank", Operation: "GET /balance", RootMissing: true, Requests: 1, Stale: 1,
				StaleExamples: []Example{{id(7), at(55), "open", new(55.0)}},
			},
		},
	}
	all := exports(t)
	maps.Copy(all, binaryExports(t))
	for name, data := range all {
		t.Run(name, func(t *testing.T) {
			r := report(t, data)
			want := want
			if name == "zipkin" { // which writes names in lower case
				want.Roots = slices.Clone(want.Roots)
				for i := range want.Roots {
					want.Roots[i].Operation = strings.ToLower(want.Roots[i].Operation)
				}
			}
			if r.Spans != 36 || r.Calls != 12 || len(r.Methods) != 2 || len(r.Warnings) != 0 {
				t.Fatalf("got %d spans, %d calls, %d methods and warnings %q", r.Spans, r.Calls, len(r.Methods), r.Warnings)
			}
			if diff := cmp.Diff(want, r.Methods[0], cmpopts.EquateApprox(0.011, 0), cmpopts.IgnoreFields(Method{}, "Timeline")); diff != "" {
				t.Error(diff)
			}
			step := Step{at(30), Counts{Calls: 1, Fallback: 1}, &Range{86400.5, 86400.5}}
			if diff := cmp.Diff(step, r.Methods[0].Timeline[15]); diff != "" {
				t.Error(diff)
			}
			if rates := r.Methods[1]; rates.Fallback != 1 || rates.OutageCount != 0 {
				t.Errorf("a Reversed hit gave %d fallbacks and %d outages, want 1 and 0", rates.Fallback, rates.OutageCount)
			}
		})
	}
}

func documents(data string) []string { return strings.Split(strings.TrimSpace(data), "\n") }

func gzipped(data string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(data))
	_ = w.Close()
	return b.String()
}

// reformat pretty-prints each document with its members in reverse order.
func reformat(data string) string {
	var write func(v any) string
	write = func(v any) string {
		var parts []string
		switch v := v.(type) {
		case map[string]any:
			for k, member := range v {
				parts = append(parts, write(k)+" : "+write(member))
			}
			slices.Sort(parts)
			slices.Reverse(parts)
			return "{\n\t" + strings.Join(parts, ",\n\t") + "\n}"
		case []any:
			for _, e := range v {
				parts = append(parts, write(e))
			}
			return "[\n" + strings.Join(parts, ",\n") + "\n]"
		}
		b, _ := json.Marshal(v)
		return strings.ReplaceAll(string(b), "é", `\u00e9`)
	}
	var out string
	for _, doc := range documents(data) {
		dec := json.NewDecoder(strings.NewReader(doc))
		dec.UseNumber()
		var v any
		_ = dec.Decode(&v)
		out += write(v) + "\n"
	}
	return out
}

func TestHowAFileWasSavedChangesNothing(t *testing.T) {
	const others = `{"level":"INFO","data":"x","Name":7,"spans":3,"result":[1]}` + "\n" +
		`{"level":"WARN","traceId":"abc","id":"order-7","timestamp":"today","tags":{"a":"b"}}` + "\n" +
		`{"resourceMetrics":[{"resource":{}}]}` + "\n"
	for format, data := range exports(t) {
		want := report(t, data)
		reversed := documents(data)
		slices.Reverse(reversed)
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(data)
		for name, files := range map[string][]string{
			"pretty and reordered":   {reformat(data)},
			"CRLF":                   {strings.ReplaceAll(reformat(data), "\n", "\r\n")},
			"zstd":                   {zstdOf(data)},
			"microseconds as floats": {strings.ReplaceAll(data, `000,"duration"`, `000.2,"duration"`)},
			"kinds as floats":        {strings.ReplaceAll(data, `ind":2,`, `ind":2.0,`)},
			"gzip":                   {gzipped(data)},
			"concatenated gzip":      {gzipped(data[:999]) + gzipped(data[999:])},
			"no line breaks":         {strings.ReplaceAll(data, "\n", "")},
			"byte order mark":        {"\ufeff" + data},
			"PowerShell redirect":    {utf16},
			"slurped":                {"[" + strings.Join(documents(data), ",") + "]"},
			"a file for each line":   reversed,
			"among logs and metrics": {others + data + others},
		} {
			t.Run(format+"/"+name, func(t *testing.T) {
				if diff := cmp.Diff(want, report(t, files...)); diff != "" {
					t.Error(diff)
				}
			})
		}
		t.Run(format+"/a byte at a time", func(t *testing.T) {
			a := New(nil)
			if err := a.Read("input", iotest.OneByteReader(strings.NewReader(data))); err != nil {
				t.Fatal(err)
			}
			got, _ := analyse(a)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOverlappingExportsCountEachCallOnce(t *testing.T) {
	e := exports(t)
	got := report(t, e["otlp"], e["jaeger"])
	if diff := cmp.Diff(report(t, e["otlp"]).Methods, got.Methods); diff != "" {
		t.Error(diff)
	}
	if want := []string{"12 repeated copies of calls are left out"}; !slices.Equal(got.Warnings, want) {
		t.Errorf("warnings = %q, want %q", got.Warnings, want)
	}
}

func TestACutAnywhereIsNamedAndInventsNothing(t *testing.T) {
	for format, data := range exports(t) {
		for n := 1; n < len(data)-1; n += 127 {
			if data[n] == '\n' || data[n-1] == '\n' {
				continue
			}
			want := fmt.Sprintf("input is cut short at line %d,", 1+strings.Count(data[:n], "\n"))
			r, err := analyse(New(nil), data[:n])
			message := fmt.Sprint(err)
			if err == nil {
				message = strings.Join(r.Warnings, "\n")
				for _, m := range r.Methods {
					if m.Service != "bank" || m.Name != "balance" && m.Name != "rates" {
						t.Fatalf("%s cut at %d has the method %q", format, n, m.Title())
					}
				}
			}
			if !strings.Contains(message, want) {
				t.Fatalf("%s cut at %d: got %q, want %q", format, n, message, want)
			}
		}
		if r := report(t, data[:len(data)-2]); r.Calls != 12 {
			t.Errorf("%s cut after its last call has %d calls, want 12", format, r.Calls)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	bank, stdout := fixture(t, "otlp-bank.json"), fixture(t, "stdouttrace-v1.48.0.json")
	zipped := gzipped(stdout)
	var manyMethods strings.Builder
	for i := range maxMethods + 1 {
		manyMethods.WriteString(call{trace: 1, method: fmt.Sprint(i), origin: "backend"}.String())
	}
	for _, c := range []struct{ input, want string }{
		{"", "input is empty; the input holds no spans"},
		{"time,level\n1,2\n", "unknown format: line 1 is not JSON"},
		{"\x00\x00\x01\x10\x01\x8d", "unknown format: line 1 is not JSON"},
		{`{"resourceLogs":[]}`, "unknown format: it is JSON, but holds no spans"},
		{`[{"traceId":"1","id":"2","binaryAnnotations":[]}]`, "this is Zipkin v1"},
		{`{"traces":[{"traceID":"1","rootServiceName":"a search result"}]}`, "holds no spans"},
		{gzipped(gzipped(gzipped(gzipped(bank)))), "compressed more than 3 times"},
		{bank + `{"traces":[{"traceID":"1"}]}` + "\n[1,2]", "3 parts are not spans in a known format and are left out, the first at line 3"},
		{bank + strings.ReplaceAll(bank, "scopeSpans", "scope_spans"), "2 parts are not spans"},
		{bank + strings.ReplaceAll(bank, "traceId", "trace_id"), "are not spans"},
		{`{"trace":` + documents(bank)[0] + `,"status":"PARTIAL"}`, "Tempo marked as partial"},
		{fixture(t, "otlp-gateway.json"), "none of the 11 spans is a lastgood call"},
		{bank + "listening on :8080\n" + bank, "line 3 is not valid JSON"},
		{bank[:len(bank)-40] + bank, "line 2 is not valid JSON"},
		{strings.Replace(bank, "00000000000000000000000000000006", "W47/95gDgQ==", 1), "line 1: the id \"W47/95gDgQ==\" is neither hexadecimal"},
		{strings.Replace(bank, `"1772442050000000000"`, "1.77244205e+18", 1), "is not a whole number"},
		{strings.ReplaceAll(bank, "lastgood.method", "method"), "12 spans with lastgood.origin are left out"},
		{strings.ReplaceAll(stdout, "é", "\xe9"), "names that are not UTF-8"},
		{strings.ReplaceAll(stdout, "86400.5", "null"), "1 fallbacks have no number in lastgood.age"},
		{zipped[:len(zipped)-100], "is cut short"},
		{zipped[:len(zipped)-8] + "12345678", "gzip: invalid checksum"},
		{strings.Repeat("[", 20000), "exceeded max depth"},
		{manyMethods.String(), "more than 1000 methods"},
	} {
		r, err := analyse(New(nil), c.input)
		message := fmt.Sprint(err)
		if err == nil {
			message = strings.Join(r.Warnings, "\n")
		}
		if !strings.Contains(message, c.want) {
			t.Errorf("got %q, want %q", message, c.want)
		}
	}
}

func FuzzAnyInputGivesAReportOrAnError(f *testing.F) {
	for _, data := range exports(f) {
		f.Add(data[:3000])
	}
	for _, data := range binaryExports(f) {
		f.Add(data)
	}
	f.Add(call{trace: 1, origin: "fallback", reason: "open", age: 3}.String())
	f.Fuzz(func(t *testing.T, data string) {
		checkReportOrError(t, data)
	})
}

func checkReportOrError(t *testing.T, data string) {
	r, err := analyse(New(nil), data)
	if err != nil {
		return
	}
	var out bytes.Buffer
	for _, err := range []error{r.WriteText(&out), r.WriteHTML(&out), json.NewEncoder(&out).Encode(r)} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestEachFormatCountsAfterAnyOther(t *testing.T) {
	var all string
	for _, data := range exports(t) {
		all += data
	}
	copies := len(exports(t))
	r := report(t, all)
	want := []string{fmt.Sprint(12*(copies-1), " repeated copies of calls are left out")}
	if r.Spans != int64(36*copies) || r.Calls != 12 || !slices.Equal(r.Warnings, want) {
		t.Errorf("got %d spans, %d calls and the warnings %q", r.Spans, r.Calls, r.Warnings)
	}
}
