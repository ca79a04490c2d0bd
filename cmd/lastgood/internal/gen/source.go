package gen

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// A marking is the directives of one method, from one declaration of it.
type marking struct {
	method     *types.Func // as that declaration names its arguments
	directives []*directive
	depth      int // how deeply that declaration is embedded
}

// A scanner collects the directives of an interface and of those it embeds.
type scanner struct {
	*loader
	*problems
	markings []*marking
	file     *ast.File // that declares the outermost interface
}

// scanType reads the declaration of a named type.
func (s *scanner) scanType(name *types.TypeName, depth int) {
	if name.Pkg() == nil { // error, any
		return
	}
	pkg, err := s.load(name.Pkg().Path())
	if err != nil {
		s.add(token.Position{}, err)
		return
	}
	for _, file := range pkg.Syntax {
		for spec, doc := range typeSpecs(file) {
			if spec.Name.Name != name.Name() {
				continue
			}
			if depth == 0 {
				s.file = file
			}
			if !s.compiles(pkg, spec) || !types.IsInterface(name.Type()) {
				return
			}
			s.markNamed(pkg, pkg.TypesInfo.TypeOf(spec.Type), depth, doc, spec.Comment)
			s.scanExpr(pkg, spec.Type, depth)
			s.refuseStrays(pkg, file, spec)
		}
	}
}

// typeSpecs returns a file's package-level types, each with its doc comment.
func typeSpecs(file *ast.File) map[*ast.TypeSpec]*ast.CommentGroup {
	specs := map[*ast.TypeSpec]*ast.CommentGroup{}
	for _, decl := range file.Decls {
		group, ok := decl.(*ast.GenDecl)
		if !ok || group.Tok != token.TYPE {
			continue
		}
		for _, spec := range group.Specs {
			spec := spec.(*ast.TypeSpec)
			specs[spec] = spec.Doc
			if !group.Lparen.IsValid() {
				specs[spec] = group.Doc
			}
		}
	}
	return specs
}

// compiles reports the type errors that concern a declaration.
func (s *scanner) compiles(pkg *packages.Package, spec *ast.TypeSpec) bool {
	// A type from an import that failed is invalid, but the error is at the import.
	invalid := false
	ast.Inspect(spec.Type, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok && pkg.TypesInfo.Uses[selector.Sel] == nil {
			invalid = true
		}
		return true
	})
	ok := true
	for _, problem := range pkg.TypeErrors {
		inside := spec.Pos() <= problem.Pos && problem.Pos < spec.End()
		if inside || invalid && strings.Contains(problem.Msg, "could not import") {
			s.addf(pkg.Fset.Position(problem.Pos), "%s", problem.Msg)
			ok = false
		}
	}
	return ok
}

func (s *scanner) scanExpr(pkg *packages.Package, expr ast.Expr, depth int) {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		if name, ok := pkg.TypesInfo.Uses[expr].(*types.TypeName); ok {
			s.scanType(name, depth+1)
		}
	case *ast.SelectorExpr:
		s.scanExpr(pkg, expr.Sel, depth)
	case *ast.IndexExpr:
		s.scanExpr(pkg, expr.X, depth)
	case *ast.IndexListExpr:
		s.scanExpr(pkg, expr.X, depth)
	case *ast.InterfaceType:
		for _, field := range expr.Methods.List {
			if len(field.Names) == 0 {
				s.markNamed(pkg, pkg.TypesInfo.TypeOf(field.Type), depth, field.Doc, field.Comment)
				s.scanExpr(pkg, field.Type, depth)
				continue
			}
			for _, d := range s.directives(pkg, field.Doc, field.Comment) {
				if d.has("method") {
					s.addf(d.pos, "method= belongs above an interface, not above a method")
				}
				s.mark(pkg.TypesInfo.Defs[field.Names[0]].(*types.Func), d, depth)
			}
		}
	}
}

// markNamed applies the directives above an interface to the methods they name.
func (s *scanner) markNamed(pkg *packages.Package, t types.Type, depth int, comments ...*ast.CommentGroup) {
	var methods []*types.Func
	if embedded, ok := t.Underlying().(*types.Interface); ok { // a constraint may embed any type
		methods = slices.Collect(embedded.Methods())
	}
	for _, d := range s.directives(pkg, comments...) {
		if !d.has("method") {
			s.addf(d.pos, "this directive is above an interface; move it to a method, or name the methods with method=Get,List")
		}
		for _, name := range d.list("method") {
			at := slices.IndexFunc(methods, func(m *types.Func) bool { return m.Name() == name })
			if at < 0 {
				s.addf(d.pos, "the interface has no method %q", name)
				continue
			}
			s.mark(methods[at], d, depth)
		}
	}
}

// mark records a directive. Where a method is declared more than once, the
// outermost declaration that has directives decides.
func (s *scanner) mark(method *types.Func, d *directive, depth int) {
	at := slices.IndexFunc(s.markings, func(m *marking) bool { return m.method.Name() == method.Name() })
	if at < 0 {
		s.markings = append(s.markings, &marking{method, []*directive{d}, depth})
		return
	}
	m := s.markings[at]
	first := m.directives[0]
	switch {
	case depth < m.depth:
		*m = marking{method, []*directive{d}, depth}
	case depth > m.depth, slices.ContainsFunc(m.directives, func(other *directive) bool { return other.pos == d.pos }):
		return // overruled, or the same interface embedded twice
	case d.verb == verbOutdates && first.verb == verbOutdates && method == m.method:
		m.directives = append(m.directives, d)
	case d.text != first.text || !slices.Equal(argumentNames(method), argumentNames(m.method)):
		s.addf(d.pos, "%s is also marked %q at %s; keep one", method.Name(), "lastgood:"+first.text, where(first.pos))
	}
}

func argumentNames(method *types.Func) (names []string) {
	for arg := range method.Signature().Params().Variables() {
		names = append(names, arg.Name())
	}
	return names
}

// directives parses comments, and reports the directives that are wrong.
func (s *scanner) directives(pkg *packages.Package, groups ...*ast.CommentGroup) (found []*directive) {
	eachLine(pkg.Fset, groups, func(pos token.Position, line string) {
		d, err := parseDirective(line)
		if err != nil {
			s.add(pos, err)
		} else if d != nil {
			d.pos = pos
			found = append(found, d)
		}
	})
	return found
}

func eachLine(fset *token.FileSet, groups []*ast.CommentGroup, visit func(token.Position, string)) {
	for _, group := range groups {
		if group == nil {
			continue
		}
		for _, comment := range group.List {
			pos := fset.Position(comment.Pos())
			for line := range strings.Lines(comment.Text) {
				// A line indented with a tab is sample code in a doc comment.
				if !strings.HasPrefix(line, "//\t") {
					visit(pos, line)
				}
				pos.Line++
			}
		}
	}
}

const strayDirective = "this directive belongs to no method of an interface; put it on the line directly above one"

// refuseStrays reports directives that stand in an interface but above no method.
func (s *scanner) refuseStrays(pkg *packages.Package, file *ast.File, spec *ast.TypeSpec) {
	attached := map[*ast.CommentGroup]bool{}
	ast.Inspect(spec, func(node ast.Node) bool {
		if literal, ok := node.(*ast.InterfaceType); ok {
			for _, field := range literal.Methods.List {
				attached[field.Doc], attached[field.Comment] = true, true
			}
		}
		return true
	})
	for _, group := range file.Comments {
		if spec.Pos() < group.Pos() && group.Pos() < spec.End() && !attached[group] {
			for _, d := range s.directives(pkg, group) {
				s.addf(d.pos, strayDirective)
			}
		}
	}
}

// refuseOutsiders reports directives outside every interface, as on an implementation.
func refuseOutsiders(pkg *packages.Package, p *problems) {
	for _, file := range pkg.Syntax {
		outside := slices.Clone(file.Comments)
		for spec, doc := range typeSpecs(file) {
			if t := pkg.TypesInfo.TypeOf(spec.Type); t != nil && types.IsInterface(t) {
				outside = slices.DeleteFunc(outside, func(group *ast.CommentGroup) bool {
					return group == doc || group == spec.Comment || spec.Pos() < group.Pos() && group.Pos() < spec.End()
				})
			}
		}
		eachLine(pkg.Fset, outside, func(pos token.Position, line string) {
			if d, _ := parseDirective(line); d != nil { // anything else here may be prose
				p.addf(pos, strayDirective)
			}
		})
	}
}
