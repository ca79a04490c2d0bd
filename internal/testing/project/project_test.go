// Package project_test checks the manual against the code.
package project_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../../.."

// read returns the project's files with an extension, by path.
func read(t *testing.T, ext string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || filepath.Ext(path) != ext {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), ext, err)
	}
	return files
}

// flatten drops indentation, alignment and empty lines.
func flatten(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return b.String() + "\n"
}

var goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")

// A snippet is a whole file, which is compiled here, or lines of a file that
// the other tests compile.
func TestSnippetsCompile(t *testing.T) {
	var source strings.Builder
	for _, code := range read(t, ".go") {
		source.WriteString(flatten(code))
	}
	for path, page := range read(t, ".md") {
		for _, match := range goBlock.FindAllStringSubmatch(page, -1) {
			snippet := match[1]
			if !strings.HasPrefix(snippet, "package ") {
				if !strings.Contains(source.String(), flatten(snippet)) {
					t.Errorf("%s: no compiled file has these lines; copy them from an example:\n%s", path, snippet)
				}
				continue
			}
			file := filepath.Join(t.TempDir(), "snippet.go")
			if err := os.WriteFile(file, []byte(snippet), 0o600); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.CommandContext(t.Context(), "go", "vet", file).CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", path, err, out)
			}
		}
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	code        = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksResolve(t *testing.T) {
	pages := read(t, ".md")
	for path, page := range pages {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			isAnchor := func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), isAnchor) {
				t.Errorf("%s: %s has no heading for #%s", path, target, match[2])
			}
		}
	}
}

func TestPublicPackagesHaveADocAndARunnableExample(t *testing.T) {
	files := read(t, ".go")
	runnable := map[string]bool{}
	for path, code := range files {
		if dir := filepath.Dir(path); !strings.Contains(dir, "internal") && !strings.Contains(code, "package main") {
			runnable[dir] = runnable[dir] || strings.Contains(code, "\nfunc Example")
		}
	}
	for dir, ok := range runnable {
		if _, documented := files[filepath.Join(dir, "doc.go")]; !documented || !ok {
			t.Errorf("%s: has a doc.go: %t; has an example: %t", dir, documented, ok)
		}
	}
}
