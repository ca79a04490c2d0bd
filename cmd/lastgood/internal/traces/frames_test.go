package traces

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

// binaryExports returns the incident from each binary mode of the Collector's file exporter.
func binaryExports(t testing.TB) map[string]string {
	all := map[string]string{}
	for _, name := range []string{"proto.bin", "proto-zstd.bin", "json-zstd.bin", "proto-native.zst", "json-native.zst"} {
		all[name] = fixture(t, "collector-"+name)
	}
	return all
}

func zstdOf(data string) string { return string(zstd.EncodeTo(nil, []byte(data))) }

func framed(message string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(message)))) + message
}

// messages returns an input's error or its warnings.
func messages(input string) string {
	r, err := analyse(New(nil), input)
	if err != nil {
		return err.Error()
	}
	return strings.Join(r.Warnings, "\n")
}

func TestFramedFilesMayBeRepacked(t *testing.T) {
	data := fixture(t, "collector-proto.bin")
	want := report(t, data)
	for name, input := range map[string]string{"gzip": gzipped(data), "empty batches": framed("") + data + framed("")} {
		if diff := cmp.Diff(want, report(t, input)); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestACutBinaryFileIsNamed(t *testing.T) {
	for name, data := range binaryExports(t) {
		whole := map[int]bool{} // cuts between messages leave a valid file
		for at := 0; at < len(data); at += 4 + int(binary.BigEndian.Uint32([]byte(data[at:]))) {
			whole[at] = true
		}
		for n := 5; n < len(data); n += 37 {
			if got := messages(data[:n]); !whole[n] && !strings.Contains(got, "input is cut short at ") {
				t.Fatalf("%s cut at %d: %q", name, n, got)
			}
		}
	}
}

func TestBadMessagesAreNeverDroppedSilently(t *testing.T) {
	data, others := fixture(t, "collector-proto.bin"), fixture(t, "collector-proto-others.bin")
	line := documents(fixture(t, "otlp-bank.json"))[0]
	for i, c := range []struct{ input, want string }{
		{others, "its 2 messages hold no spans"},
		{data + others, "2 parts are not spans in a known format and are left out, the first at message 4"},
		{data + framed("\x0a\x7fshort") + data, "message 4: it is not valid protobuf"},
		{data + framed(zstdOf(line)[:50]) + data, "message 4 is damaged"},
		{data + framed(line[:500]) + data, "message 4 is damaged"},
		{data + line, "message 4: its length is"},
		{line + data, "line 1 is not valid JSON"},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if got := messages(c.input); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// A mutation of a whole file mostly breaks its framing, so this frames the input.
func FuzzAnyMessageGivesAReportOrAnError(f *testing.F) {
	for _, name := range []string{"collector-proto.bin", "collector-proto-others.bin"} {
		data := fixture(f, name)
		f.Add(data[4 : 4+binary.BigEndian.Uint32([]byte(data))])
	}
	f.Fuzz(func(t *testing.T, message string) { checkReportOrError(t, framed(message)) })
}
