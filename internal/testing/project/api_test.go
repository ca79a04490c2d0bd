package project_test

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

var update = flag.Bool("update", false, "write api.txt")

// The list makes every change to the public API show in a review.
func TestPublicAPIIsAsListed(t *testing.T) {
	const path = root + "/api.txt"
	var got []string
	for _, pkg := range testrig.Must(packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: root}, "./...")) {
		if len(pkg.Errors) > 0 {
			t.Fatal(pkg.Errors)
		}
		if pkg.Name != "main" && !strings.Contains(pkg.PkgPath, "/internal/") && !strings.Contains(pkg.PkgPath, "/examples/") {
			got = append(got, exported(pkg.Types)...)
		}
	}
	slices.Sort(got)
	if *update {
		testrig.Check(t, os.WriteFile(path, []byte(strings.Join(got, "\n")+"\n"), 0o600))
	}
	want := strings.FieldsFunc(string(testrig.Must(os.ReadFile(path))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("gone, which needs an upgrade step in the changelog: %s", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("not listed: %s", line)
		}
	}
	if t.Failed() {
		t.Log("if that is meant, run: go test ./internal/testing/project -run API -update")
	}
}

// madeUpName is what the compiler calls an unnamed result. Only some readers of its output show it.
var madeUpName = regexp.MustCompile(`#rv\d+ `)

// exported returns one line for each exported name, field and method of pkg.
func exported(pkg *types.Package) (lines []string) {
	short := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	add := func(format string, args ...any) {
		lines = append(lines, pkg.Name()+": "+madeUpName.ReplaceAllString(fmt.Sprintf(format, args...), ""))
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		if _, isType := object.(*types.TypeName); !isType {
			add("%s", types.ObjectString(object, short))
			continue
		}
		typ, receiver := object.Type(), types.Type(types.NewPointer(object.Type()))
		switch under := typ.Underlying().(type) {
		case *types.Struct:
			add("type %s struct", types.TypeString(typ, short))
			for field := range under.Fields() {
				if field.Exported() {
					add("field %s.%s %s", name, field.Name(), types.TypeString(field.Type(), short))
				}
			}
		case *types.Interface:
			add("type %s interface", types.TypeString(typ, short))
			receiver = typ
		default:
			add("type %s %s", types.TypeString(typ, short), types.TypeString(under, short))
		}
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				add("method %s.%s%s", name, method.Obj().Name(), strings.TrimPrefix(types.TypeString(method.Type(), short), "func"))
			}
		}
	}
	return lines
}
