package gen

import (
	"errors"
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// A write is a method that outdates reads.
type write struct {
	*method
	Forgets []string // the bodies of funcs that each delete one read's answers
}

// Call is the call of the real method.
func (w *write) Call() string { return w.call(nameOf) }

// Returns reports whether the method has results.
func (w *write) Returns() bool { return len(w.results) > 0 }

// outdate adds the deletion of a target's answers.
func (w *write) outdate(r *read, t target) error {
	scope, hasUser := r.directive.options["user"]
	switch {
	case t.user != "" && !hasUser:
		return errors.New("it is shared, so it has no user")
	case t.user != "" && t.args != nil && scope != "":
		return errors.New("its user is one of its arguments, so give either those or user=")
	case t.user == "" && r.userFromContext() && w.with(roleContext) == nil:
		return fmt.Errorf("%s has no context to take the user from; name the user, as in %s(user=id)", w.Name, r.Name)
	}
	wholeUser := hasUser && t.args == nil
	if wholeUser && t.user == "" {
		t.user = scope
	}
	forget := expression{code: "ctx"}
	if t.user != "" {
		user, err := w.resolve(t.user)
		if err != nil {
			return fmt.Errorf("%w; name the user, as in %s(user=id)", err, r.Name)
		}
		if user, err = w.asUser(user); err != nil {
			return err
		}
		forget = expression{code: w.Pkg("/iface") + ".ForUser(ctx, " + user.code + ")", guards: user.guards}
	}
	if wholeUser {
		forget.code = fmt.Sprintf("f.%s.ForgetUser(%s)", r.Field, forget.code)
	} else {
		key, err := w.keyFor(r, t.args)
		if err != nil {
			return err
		}
		forget.code = fmt.Sprintf("f.%s.Forget(%s, %s)", r.Field, forget.code, key.code)
		forget.guards = slices.Compact(append(forget.guards, key.guards...))
	}
	w.Forgets = append(w.Forgets, forget.body("nil"))
	return nil
}

// resolve turns a path that starts at one of the write's arguments into code.
func (w *write) resolve(path string) (expression, error) {
	name, rest, _ := strings.Cut(path, ".")
	arg, err := w.argument(name)
	if err != nil {
		return expression{}, err
	}
	return w.follow(expression{code: arg.Name, typ: arg.Type}, rest)
}

// keyFor makes a read's key from paths, one for each argument that is part of
// it. Without paths, the write's arguments of the same names are used.
func (w *write) keyFor(r *read, paths []string) (key expression, err error) {
	needed := slices.DeleteFunc(slices.Clone(r.args), func(arg *variable) bool { return arg.role != roleKey && arg.role != roleIDs })
	usage := fmt.Sprintf("give a value for each part of its key, as in %s(%s)", r.Name, joinEach(needed, nameOf))
	if paths == nil {
		for _, arg := range needed {
			paths = append(paths, arg.declared)
		}
	}
	if len(paths) != len(needed) {
		return key, errors.New(usage)
	}
	var values []string
	var ids string
	for i, arg := range needed {
		value, err := w.resolve(paths[i])
		if err != nil {
			return key, fmt.Errorf("%w; %s", err, usage)
		}
		key.guards = append(key.guards, value.guards...)
		switch fits := types.AssignableTo(value.typ, arg.Type); {
		case fits && arg.role == roleKey:
			values = append(values, value.code)
		case fits:
			ids = value.code + "..."
		case arg.role == roleIDs && types.AssignableTo(value.typ, r.id):
			ids = value.code
		default:
			return key, fmt.Errorf("%s is %s, but its argument %s is %s", paths[i], w.describe(value.typ), arg.Name, w.describe(arg.Type))
		}
	}
	switch {
	case r.HasItems():
		key.code = fmt.Sprintf("%s.Items[%s, %s](%s, %s)...", w.Pkg("/iface"), r.KeyType(), w.Type(r.id), r.keyOf(values), ids)
	case r.Kind == "Batch":
		key.code = ids
	default:
		key.code = r.keyOf(values)
	}
	return key, nil
}
