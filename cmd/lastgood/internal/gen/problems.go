package gen

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"slices"
)

// problems collects errors, so that one run shows them all.
type problems struct{ list []problem }

type problem struct {
	pos  token.Position
	text string
}

func (p *problems) add(pos token.Position, err error) { p.addf(pos, "%v", err) }

func (p *problems) addf(pos token.Position, format string, args ...any) {
	p.list = append(p.list, problem{pos, fmt.Sprintf(format, args...)})
}

// err lists the problems in the order of the source, each as file:line: text.
func (p *problems) err() error {
	slices.SortStableFunc(p.list, func(a, b problem) int {
		return cmp.Or(cmp.Compare(a.pos.Filename, b.pos.Filename), cmp.Compare(a.pos.Line, b.pos.Line))
	})
	var errs []error
	for _, problem := range slices.Compact(p.list) {
		if problem.pos.IsValid() {
			problem.text = where(problem.pos) + ": " + problem.text
		}
		errs = append(errs, errors.New(problem.text))
	}
	return errors.Join(errs...)
}

func where(pos token.Position) string { return fmt.Sprintf("%s:%d", relative(pos.Filename), pos.Line) }

// relative shortens a path under the working folder.
func relative(path string) string {
	dir, _ := os.Getwd()
	if short, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(short) {
		return short
	}
	return path
}
