package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func runGen(args ...string) (output string, err error) {
	var out strings.Builder
	cmd := newRootCommand()
	cmd.SetArgs(append([]string{"gen"}, args...))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err = cmd.Execute()
	return out.String(), err
}

// This also pins the versions in table names, by which stored answers are found.
func TestTheExamplesGeneratedFileIsCurrent(t *testing.T) {
	if _, err := runGen("--type", "Shop", "--check", "../../examples/shop"); err != nil {
		t.Error(err)
	}
}

func TestGenChecksWritesAndExplains(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) { testrig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	declare := func(args string) {
		write("fx.go", "package fx\n\ntype FX interface {\n//lastgood:read shared\nRate("+args+" string) (int, error)\n}\n")
	}
	write("go.mod", "module fx\n\ngo 1.26\n")
	t.Chdir(dir)

	for _, step := range []struct{ args, note string }{
		{"from, to", ""},
		{"to, from", "lastgood: fx.go:4: Rate: its arguments or results have changed places, so it starts with no stored answers\n"},
	} {
		declare(step.args)
		_, err := runGen("--type", "FX", "--check")
		if err == nil || err.Error() != "fx_fallback.gen.go is out of date; run go generate" {
			t.Errorf("--check before generating: %v", err)
		}
		if out, err := runGen("--type", "FX"); err != nil || out != step.note {
			t.Errorf("got %q, %v; want %q", out, err, step.note)
		}
		if _, err := runGen("--type", "FX", "--check"); err != nil {
			t.Errorf("--check after generating: %v", err)
		}
	}
	if _, err := runGen(); err == nil || !strings.Contains(err.Error(), "--type Shop") {
		t.Errorf("with no type: %v", err)
	}
}
