package gen

import (
	"go/types"
	"strings"
)

func isNamed(t types.Type, pkg, name string) bool {
	named, ok := types.Unalias(t).(*types.Named)
	return ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == pkg && named.Obj().Name() == name
}

func isTime(t types.Type) bool { return isNamed(t, "time", "Time") }

// parts returns the types that are written out in t.
func parts(t types.Type) (inner []types.Type) {
	switch t := t.(type) {
	case interface{ TypeArgs() *types.TypeList }:
		for arg := range t.TypeArgs().Types() {
			inner = append(inner, arg)
		}
	case *types.Map:
		inner = append(inner, t.Key(), t.Elem())
	case interface{ Elem() types.Type }:
		inner = append(inner, t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			inner = append(inner, field.Type())
		}
	case *types.Signature:
		inner = append(inner, t.Params(), t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			inner = append(inner, v.Type())
		}
	}
	return inner
}

// hiddenType returns a type in t that code in package from cannot name, if any.
func hiddenType(t types.Type, from *types.Package) string {
	_, isParameter := t.(*types.TypeParam)
	if named, ok := t.(interface{ Obj() *types.TypeName }); ok && !isParameter {
		if pkg := named.Obj().Pkg(); pkg != nil && pkg.Path() != from.Path() {
			at := strings.LastIndex(pkg.Path()+"/", "/internal/")
			if !named.Obj().Exported() || at >= 0 && !strings.HasPrefix(from.Path()+"/", pkg.Path()[:at+1]) {
				return t.String()
			}
		}
	}
	for _, part := range parts(t) {
		if hidden := hiddenType(part, from); hidden != "" {
			return hidden
		}
	}
	return ""
}

// holdsProtobuf reports whether a value of type t may hold a protobuf message.
func holdsProtobuf(t types.Type, seen map[types.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	if isNamed(t, "google.golang.org/protobuf/internal/impl", "MessageState") {
		return true
	}
	if _, isFunc := t.Underlying().(*types.Signature); isFunc {
		return false
	}
	for _, part := range parts(t.Underlying()) {
		if holdsProtobuf(part, seen) {
			return true
		}
	}
	return false
}

// isData reports whether t could be part of a key or an answer. What lies deeper
// than its outermost layers is for the codec to judge, by the user's options.
func isData(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Signature, *types.Chan:
		return false
	case *types.Slice:
		_, nested := t.Elem().Underlying().(*types.Slice) // type L []L has no end
		return nested || isData(t.Elem())
	}
	return true
}
