package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestTheOutageIsSurvivedExportedAndExplained(t *testing.T) {
	var mu sync.Mutex
	received := map[string]string{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		received[r.URL.Path] += string(body)
	}))
	defer collector.Close()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)

	var out strings.Builder
	file := filepath.Join(t.TempDir(), "traces.json")
	if err := run(t.Context(), &out, "", file, 200*time.Millisecond, 3*time.Second); err != nil {
		t.Fatal(err)
	}
	// When the circuit closes again depends on the machine's speed, so that is left out.
	want := regexp.MustCompile(`nothing is stored for him.
  alice  {"Owner":"alice","Balances":{"current":125040,"savings":1800000}} as of \S+ ago
  bob    {"Owner":"bob","Balances":{"current":8715}} as of \S+ ago
  carol  error: Service Unavailable
  dave   error: Service Unavailable
`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
	for path, text := range map[string]string{"/v1/traces": "lastgood.origin", "/v1/metrics": "lastgood.writes"} {
		if !strings.Contains(received[path], text) {
			t.Errorf("OTLP's %s did not get %s", path, text)
		}
	}

	written, _ := os.ReadFile(file)
	if strings.Contains(string(written), "alice") {
		t.Error("the traces name a user")
	}
	checkReport(t, file)
}

// checkReport runs the command that the example tells its reader to run.
func checkReport(t *testing.T, file string) {
	t.Helper()
	var warnings strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "-C", "../..", "run", "./cmd/lastgood", "traces", "--json", file)
	cmd.Stderr = &warnings
	out, err := cmd.Output()
	if err != nil || strings.Contains(warnings.String(), "warning") {
		t.Fatalf("lastgood traces: %v\n%s", err, &warnings)
	}
	var report struct {
		Methods []struct {
			Service, Method string
			Unanswered      int
			OutageCount     int `json:"outage_count"`
			Age             any `json:"age_seconds"`
			Roots           []struct {
				Service     string
				Stale       int
				RootMissing bool `json:"root_missing"`
			}
		}
	}
	if err := json.Unmarshal(out, &report); err != nil || len(report.Methods) != 2 {
		t.Fatalf("got %+v, %v", report, err)
	}
	m := report.Methods[0]
	if m.Method != "accounts" || m.Service != "bank" {
		t.Errorf("the most affected method is %s in %s", m.Method, m.Service)
	}
	if m.Unanswered < 3 || m.OutageCount != 1 || m.Age == nil || len(m.Roots) != 2 {
		t.Fatalf("got %+v", m)
	}
	for _, root := range m.Roots {
		if root.Service != "mobile-app" || root.Stale == 0 || root.RootMissing {
			t.Errorf("got the root %+v, want a screen of the app that was given stale data", root)
		}
	}
}
