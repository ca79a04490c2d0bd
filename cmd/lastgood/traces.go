package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lastgood/lastgood/cmd/lastgood/internal/traces"
)

func newTracesCommand() *cobra.Command {
	var (
		opts   traces.Options
		asJSON bool
		page   string
	)
	cmd := &cobra.Command{
		Use:   "traces [FILE...]",
		Short: "Explain from exported traces which answers were fallbacks, and why",
		Long: `Explain from exported traces which answers were fallbacks, and why.

Reads the Collector's file exporter (JSON or proto), the output of stdouttrace,
and the JSON of Tempo, Grafana, Jaeger and Zipkin v2, plain or compressed with
gzip or zstd. With no FILE, or for "-", it reads standard input. Add the files
of upstream services to see which of their operations were given stale data.`,
		Example: `  lastgood traces traces.json
  lastgood traces gateway.json.gz bank.json.gz --html report.html
  lastgood traces --json < traces.json | jq '.methods[].outages'`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if opts.Gap <= 0 {
				return errors.New("--gap must be positive, such as 30s")
			}
			if len(files) == 0 {
				if isTerminal(cmd.InOrStdin()) {
					return errors.New("name a trace file, or pipe one to standard input")
				}
				files = []string{"-"}
			}
			if err := checkPagePath(page); err != nil {
				return err
			}
			report, err := analyse(cmd, files, &opts)
			if err != nil {
				return err
			}
			// Last, so that a long report does not scroll them away.
			defer func() {
				for _, w := range report.Warnings {
					cmd.PrintErrln("lastgood: warning:", w)
				}
			}()
			if page != "" {
				var html bytes.Buffer
				if err := report.WriteHTML(&html); err != nil {
					return err
				}
				if err := os.WriteFile(page, html.Bytes(), 0o666); err != nil {
					return err
				}
			}
			if asJSON {
				enc := json.NewEncoder(cmd.OutOrStdout())
				enc.SetIndent("", "  ")
				return enc.Encode(report)
			}
			return report.WriteText(cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole report as JSON instead of tables")
	cmd.Flags().StringVar(&page, "html", "", "also write a self-contained page with charts to `FILE`")
	cmd.Flags().DurationVar(&opts.Gap, "gap", traces.DefaultGap, "failures this close together are one outage, even if the backend answered in between")
	return cmd
}

// checkPagePath keeps "--html *.json" from writing over the first trace file.
func checkPagePath(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // there is nothing to lose, and writing reports a bad path
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // read only
	first := make([]byte, 1)
	if _, err := f.Read(first); err != nil || first[0] == '<' {
		return err
	}
	return fmt.Errorf("--html would overwrite %s, which is not a page; give the page a name of its own, as in --html report.html", path)
}

func analyse(cmd *cobra.Command, files []string, opts *traces.Options) (*traces.Report, error) {
	size, err := totalSize(files)
	if err != nil {
		return nil, err
	}
	progress := io.Discard
	if isTerminal(cmd.ErrOrStderr()) {
		bar := progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetDescription("reading"),
			progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		defer bar.Finish() //nolint:errcheck // it only clears the line
		progress = barWriter{bar}
	}

	analysis := traces.New(opts)
	defer analysis.Close()
	read := func(name string) error {
		if name == "-" {
			return analysis.Read("standard input", io.TeeReader(cmd.InOrStdin(), progress))
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close() //nolint:errcheck // read only
		return analysis.Read(name, io.TeeReader(f, progress))
	}
	for _, name := range files {
		if err := read(name); err != nil {
			return nil, err
		}
	}
	return analysis.Report()
}

// barWriter ignores the bar's complaint that a file grew while it was read.
type barWriter struct{ bar *progressbar.ProgressBar }

func (w barWriter) Write(b []byte) (int, error) {
	_ = w.bar.Add(len(b))
	return len(b), nil
}

// totalSize returns the bytes to be read, or -1 if that is unknown. It also
// finds a mistyped name before the files ahead of it are read.
func totalSize(files []string) (int64, error) {
	var total int64
	known := true
	for _, name := range files {
		if name == "-" {
			known = false
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return 0, err
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a folder; name the trace files in it", name)
		}
		known = known && info.Mode().IsRegular()
		total += info.Size()
	}
	if !known || total == 0 {
		return -1, nil
	}
	return total, nil
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
