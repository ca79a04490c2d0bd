//go:build linux

// Command tracesbench measures the speed and peak memory of "lastgood traces"
// against jq, on a large file in each format. Run it in internal/bench:
//
//	go run ./tracesbench -mb 1000
//
// A file is the test fixture repeated with new trace ids and times. Its spans
// carry few attributes, and nearly all must be kept and sorted, so a megabyte
// is more work than one from production. jq only counts calls by origin.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

const callsPerCopy = 12

var formats = []struct {
	name     string
	fixtures []string
	origins  string // a jq filter
}{
	{
		"OTLP JSON",
		[]string{"otlp-bank.json", "otlp-gateway.json"},
		`.resourceSpans[].scopeSpans[].spans[].attributes[]? | select(.key == "lastgood.origin").value.stringValue`,
	},
	{"stdouttrace", []string{"stdouttrace-v1.48.0.json"}, `.Attributes[]?["lastgood.origin"] // empty`},
	{"Jaeger", []string{"jaeger.json"}, `.data[].spans[].tags[] | select(.key == "lastgood.origin").value`},
}

func main() {
	megabytes := flag.Int("mb", 200, "the size of each file")
	withJQ := flag.Bool("jq", true, "run jq too")
	root := flag.String("root", "../..", "the repository")
	flag.Parse()
	if err := run(*root, *megabytes*1e6, *withJQ); err != nil {
		log.Fatal(err)
	}
}

func run(root string, size int, withJQ bool) error {
	dir, err := os.MkdirTemp("", "tracesbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // scratch files
	tool, file := filepath.Join(dir, "lastgood"), filepath.Join(dir, "traces.json")
	if _, _, err := measure(1, "go", "build", "-C", root, "-o", tool, "./cmd/lastgood"); err != nil {
		return err
	}
	fmt.Println("| Format | Program | MB/s | CPU seconds | Peak memory, MB |\n|---|---|---|---|---|")
	for _, f := range formats {
		var sample []byte
		for _, name := range f.fixtures {
			b, err := os.ReadFile(filepath.Join(root, "cmd/lastgood/internal/traces/testdata", name))
			if err != nil {
				return err
			}
			sample = append(sample, b...)
		}
		copies := size / len(sample)
		if err := repeat(file, sample, copies); err != nil {
			return err
		}
		programs := [][]string{{tool, "traces", "--json", file}}
		if withJQ {
			programs = append(programs, []string{"jq", "-n", "reduce (inputs | " + f.origins + ") as $o ({}; .[$o] += 1) | {calls: add}", file})
		}
		for _, p := range programs {
			out, row, err := measure(copies*len(sample), p...)
			if err != nil {
				return err
			}
			var got struct{ Calls int }
			if err := json.Unmarshal(out, &got); err != nil || got.Calls != copies*callsPerCopy {
				return fmt.Errorf("%s counted %d calls in %s, want %d", p[0], got.Calls, f.name, copies*callsPerCopy)
			}
			fmt.Printf("| %s | %s | %s |\n", f.name, filepath.Base(p[0]), row)
		}
	}
	return nil
}

// measure runs a program, and returns its output and its cells of the table.
func measure(size int, argv ...string) (out []byte, row string, err error) {
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if out, err = cmd.Output(); err != nil {
		return nil, "", fmt.Errorf("%s: %w", argv[0], err)
	}
	state := cmd.ProcessState
	return out, fmt.Sprintf("%.0f | %.1f | %.0f", float64(size)/1e6/time.Since(start).Seconds(),
		(state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6), nil
}

// repeat writes copies of sample. Each has a random prefix on its trace ids,
// and one of a hundred times, so that neither arrives sorted.
func repeat(path string, sample []byte, copies int) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	ids := regexp.MustCompile(`(?i)"traceID":"0`).FindAllIndex(sample, -1)
	rng := rand.New(rand.NewPCG(1, 1))
	w := bufio.NewWriterSize(f, 1<<20)
	for i := range copies {
		prefix := fmt.Appendf(nil, "%012x", uint64(i+1)*0x9e3779b97f4b&(1<<48-1)) // an odd multiplier repeats no value
		for _, at := range ids {
			copy(sample[at[1]-1:], prefix)
		}
		n := rng.IntN(100)
		shifted := bytes.ReplaceAll(sample, []byte("1772442"), strconv.AppendInt(nil, int64(1772442+n), 10))
		shifted = bytes.ReplaceAll(shifted, []byte("02T12:"), fmt.Appendf(nil, "%02dT%02d:", 2+n/24, n%24))
		_, _ = w.Write(append(shifted, '\n')) // Flush reports the error
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Close()
}
