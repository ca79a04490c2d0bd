package gen

import (
	"fmt"
	"go/types"
	"strings"
)

// An expression is Go code made from a path in a directive, such as req.Buyer.ID.
type expression struct {
	code   string
	typ    types.Type
	guards []string // conditions under which the code would panic
}

// follow goes from e through the fields and getters of a dotted path, which may be empty.
func (im *imports) follow(e expression, path string) (expression, error) {
	if path == "" {
		return e, nil
	}
	for name := range strings.SplitSeq(path, ".") {
		member, index, _ := types.LookupFieldOrMethod(e.typ, true, im.own, name)
		if member == nil {
			return e, fmt.Errorf("%s has no field or method %q that can be used here", im.describe(e.typ), name)
		}
		// The member may be promoted through embedded pointers, and each may be nil.
		owner := expression{code: e.code, typ: e.typ}
		for depth, field := range index {
			if canBeNil(owner.typ) {
				e.guards = append(e.guards, owner.code+" == nil")
			}
			if depth < len(index)-1 {
				embedded := pointee(owner.typ).Underlying().(*types.Struct).Field(field)
				owner = expression{code: owner.code + "." + embedded.Name(), typ: embedded.Type()}
			}
		}
		e.code, e.typ = e.code+"."+name, member.Type()
		if getter, ok := member.(*types.Func); ok {
			signature := getter.Signature()
			if signature.Params().Len() != 0 || signature.Results().Len() != 1 {
				return e, fmt.Errorf("the method %s must take nothing and return one value", name)
			}
			e.code, e.typ = e.code+"()", signature.Results().At(0).Type()
		}
	}
	return e, nil
}

func canBeNil(t types.Type) bool {
	_, isPointer := t.Underlying().(*types.Pointer)
	_, isParameter := t.(*types.TypeParam)
	return isPointer || types.IsInterface(t) && !isParameter
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// asUser turns e into the string that identifies a user.
func (im *imports) asUser(e expression) (expression, error) {
	// Before a String method, which may mask an id or change with a release.
	basic, ok := pointee(e.typ).Underlying().(*types.Basic)
	if !ok {
		text, err := im.follow(e, "String")
		if err != nil || !types.Identical(text.typ, types.Typ[types.String]) {
			return e, fmt.Errorf("a user is a string, an integer or has a String method, and %s is none of them; "+
				"name a field of it, as in user=req.Buyer", im.describe(e.typ))
		}
		return text, nil
	}
	if canBeNil(e.typ) {
		e = expression{"*" + e.code, pointee(e.typ), append(e.guards, e.code+" == nil")}
	}
	switch {
	case types.Identical(e.typ, types.Typ[types.String]):
		return e, nil
	case basic.Info()&types.IsString != 0:
		e.code = "string(" + e.code + ")"
	case basic.Info()&types.IsUnsigned != 0:
		e.code = im.Pkg("strconv") + ".FormatUint(uint64(" + e.code + "), 10)"
	case basic.Info()&types.IsInteger != 0:
		e.code = im.Pkg("strconv") + ".FormatInt(int64(" + e.code + "), 10)"
	default:
		return e, fmt.Errorf("a user is a string, an integer or has a String method, and %s is none of them", im.describe(e.typ))
	}
	return e, nil
}

// body is the body of a func that returns e, or otherwise where e would panic.
func (e expression) body(otherwise string) string {
	if len(e.guards) == 0 {
		return "{ return " + e.code + " }"
	}
	return fmt.Sprintf("{\nif %s {\nreturn %s\n}\nreturn %s\n}", strings.Join(e.guards, " || "), otherwise, e.code)
}

// describe writes a type as its package's users know it, and imports nothing.
func (im *imports) describe(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg.Path() == im.own.Path() {
			return ""
		}
		return pkg.Name()
	})
}
