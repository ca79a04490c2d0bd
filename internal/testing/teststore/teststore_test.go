package teststore

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestLocationsAreFreshAndShared(t *testing.T) {
	Each(t, func(t *testing.T, location string) {
		for range 2 {
			if schema, err := Open(t, location).Schema(t.Context()); err != nil || len(schema.Tables) > 0 {
				t.Errorf("got %v, %v, want an empty schema", schema, err)
			}
		}
	})
}

func TestKeyspaceOfTheEnvironmentIsNeverUsed(t *testing.T) {
	for base, want := range map[string]string{
		"cassandra://db": "cassandra://db/KS?replication=1",
		"cassandra://u:p@a,b:1/real?ca=/etc/ca.pem": "cassandra://u:p@a,b:1/KS?ca=/etc/ca.pem&replication=1",
		"cassandra://db/real?replication=3":         "cassandra://db/KS?replication=3",
	} {
		location, keyspace := inNewKeyspace(base)
		if got := strings.Replace(location, keyspace, "KS", 1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestWithoutJavaTestsSkipExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		// Outside the go command's directory, the child is a run of its own.
		binary, err := os.ReadFile(os.Args[0])
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		if err := os.WriteFile(dir+"/copy.test", binary, 0o700); err != nil {
			t.Fatal(err)
		}
		child := exec.CommandContext(t.Context(), dir+"/copy.test", "-test.v", "-test.run=TestLocationsAreFreshAndShared/cassandra")
		child.Env = []string{"CI=" + ci, "PATH=" + dir}
		out, _ := child.CombinedOutput() // its verdict is in the text
		if !strings.Contains(string(out), want) || !strings.Contains(string(out), "install Java 17") {
			t.Errorf("with CI=%q, want %s and advice, got:\n%s", ci, want, out)
		}
	}
}
