package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	bankTraces    = "internal/traces/testdata/otlp-bank.json"
	gatewayTraces = "internal/traces/testdata/otlp-gateway.json"
)

func runTraces(stdin []byte, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := newRootCommand()
	cmd.SetArgs(append([]string{"traces"}, args...))
	cmd.SetIn(bytes.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), err
}

func TestTracesJoinsAFileWithStandardInput(t *testing.T) {
	gateway, _ := os.ReadFile(gatewayTraces)
	page := filepath.Join(t.TempDir(), "report.html")
	for range 2 { // the second run replaces the first one's page
		stdout, stderr, err := runTraces(gateway, bankTraces, "-", "--html", page)
		if err != nil || stderr != "" {
			t.Fatalf("error %v, stderr %q", err, stderr)
		}
		html, _ := os.ReadFile(page)
		for _, want := range []string{"4 (40.0%)", "GET /home", "00000000000000000000000000000004"} {
			if !strings.Contains(stdout, want) || !bytes.Contains(html, []byte(want)) {
				t.Errorf("%q is not both in the page and in\n%s", want, stdout)
			}
		}
	}
}

func TestTracesKeepsWarningsOutOfTheJSON(t *testing.T) {
	bank, _ := os.ReadFile(bankTraces)
	stdout, stderr, err := runTraces(bank[:len(bank)-4], "--json", "--gap", "1h")
	if err != nil || !strings.Contains(stderr, "standard input is cut short at line 2") {
		t.Fatalf("error %v, stderr %q", err, stderr)
	}
	var got struct {
		Calls   int
		Methods []struct{ Outages []any }
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || got.Calls != 12 || len(got.Methods[0].Outages) != 1 {
		t.Errorf("got %+v, %v; want 12 calls, and one outage under a long gap", got, err)
	}
}

func TestTracesRefusesMistakes(t *testing.T) {
	bank, _ := os.ReadFile(bankTraces)
	precious := filepath.Join(t.TempDir(), "a.json")
	if err := os.WriteFile(precious, bank, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"would overwrite": {"--html", precious, bankTraces},
		"is a folder":     {"."},
		"missing.json":    {bankTraces, "missing.json"},
		"--gap must":      {"--gap", "0s", bankTraces},
		"traces --help":   {"--jsno"},
	} {
		if _, _, err := runTraces(nil, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
	if after, _ := os.ReadFile(precious); !bytes.Equal(after, bank) {
		t.Error("the trace file was overwritten")
	}
}
