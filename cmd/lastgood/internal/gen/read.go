package gen

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// A read is a method that falls back. Its exported names are for wrapper.tmpl.
type read struct {
	*method
	directive *directive
	wrapper   *wrapper

	Kind    string // Method, Batch or Interval
	Stored  string // its name in the cache, after the interface's
	Version string
	Field   string // in the wrapper's struct
	Option  string // in the options
	Scope   string // code for its middleware.Scope
	When    string // code for the func that gives the time of an interval's item

	Key      []*variable // the arguments that make the key, apart from a batch's ids
	Answers  []*variable // the results before the error
	id, item types.Type  // of a batch or an interval
}

func newRead(w *wrapper, m *method, d *directive) (*read, error) {
	r := &read{method: m, directive: d, wrapper: w, Kind: "Method", Stored: cmp.Or(d.options["name"], snake(m.Name))}
	r.Field, r.Option = w.fields.claim(lowerFirst(m.Name)), upperFirst(m.Name)
	if w.options[r.Option] {
		r.Option += "Method"
	}
	r.Option = w.options.claim(r.Option)
	if !validName.MatchString(r.Stored) {
		return nil, fmt.Errorf("%q cannot name a table; add name= with lower-case ASCII letters, digits and underscores", r.Stored)
	}
	for _, step := range []func() error{r.bindResults, r.bindBatch, r.bindInterval, r.bindKey, r.bindScope} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *read) bindResults() error {
	last := len(r.results) - 1
	if last < 0 || !types.Identical(r.results[last].Type, types.Universe.Lookup("error").Type()) {
		return fmt.Errorf("the last result of %s must be an error, or nothing tells when the backend has failed", r.Name)
	}
	if last == 0 {
		return fmt.Errorf("%s returns only an error, so it has no answer to save", r.Name)
	}
	r.Answers = r.results[:last]
	names := namespace{}
	for i, answer := range r.Answers {
		if !isData(answer.Type) {
			return fmt.Errorf("%s returns %s, which cannot be saved", r.Name, r.describe(answer.Type))
		}
		name := fmt.Sprint("Result", i+1)
		if answer.declared != "" && token.IsExported(upperFirst(answer.declared)) {
			name = upperFirst(answer.declared)
		}
		answer.Name = names.claim(name)
	}
	return nil
}

// assign takes the argument that a directive names out of the key.
func (r *read) assign(name string, to role) (*variable, error) {
	arg, err := r.argument(name)
	if err != nil {
		return nil, err
	}
	if arg.role != roleKey {
		return nil, fmt.Errorf("the argument %s is named twice", name)
	}
	arg.role = to
	return arg, nil
}

func (r *read) bindBatch() error {
	if !r.directive.has("batch") {
		return nil
	}
	ids, err := r.assign(r.directive.options["batch"], roleIDs)
	if err != nil {
		return err
	}
	slice, isSlice := ids.Type.Underlying().(*types.Slice)
	found, isMap := r.Answers[0].Type.Underlying().(*types.Map)
	if !isSlice || !isMap || len(r.Answers) > 1 || !types.Identical(slice.Elem(), found.Key()) {
		return fmt.Errorf("as a batch, %s must take %s []ID and return (map[ID]V, error)", r.Name, ids.declared)
	}
	r.Kind, r.id, r.item = "Batch", found.Key(), found.Elem()
	return nil
}

func (r *read) bindInterval() error {
	if !r.directive.has("interval") {
		return nil
	}
	for i, name := range r.directive.list("interval") {
		bound, err := r.assign(name, []role{roleFrom, roleTo}[i])
		if err != nil {
			return err
		}
		if !isTime(bound.Type) {
			return fmt.Errorf("the bounds of an interval are of type time.Time, but %s is %s", name, r.describe(bound.Type))
		}
	}
	items, isSlice := r.Answers[0].Type.Underlying().(*types.Slice)
	if !isSlice || len(r.Answers) > 1 {
		return fmt.Errorf("as an interval, %s must return ([]T, error)", r.Name)
	}
	r.Kind, r.item = "Interval", items.Elem()
	when, err := r.follow(expression{code: "item", typ: r.item}, r.directive.options["at"])
	if err != nil {
		return err
	}
	if !isTime(when.typ) {
		return fmt.Errorf("at=%s is %s, not a time.Time", r.directive.options["at"], r.describe(when.typ))
	}
	timeType := r.Pkg("time") + ".Time"
	r.When = fmt.Sprintf("func(item %s) %s %s", r.Type(r.item), timeType, when.body(timeType+"{}"))
	return nil
}

func (r *read) bindKey() error {
	for _, name := range r.directive.list("ignore") {
		if _, err := r.assign(name, roleIgnored); err != nil {
			return err
		}
	}
	for _, arg := range r.args {
		if arg.role != roleKey {
			continue
		}
		if !isData(arg.Type) {
			return fmt.Errorf("the argument %s is %s, which cannot be part of a key; if it has no bearing on the answer, add ignore=%[1]s",
				cmp.Or(arg.declared, "without a name"), r.describe(arg.Type))
		}
		r.Key = append(r.Key, arg)
	}
	return nil
}

func (r *read) bindScope() error {
	switch {
	case r.directive.has("shared"):
		r.Scope = r.Pkg("/middleware") + ".Shared()"
		return nil
	case r.userFromContext() && r.with(roleContext) == nil:
		return errors.New("the user cannot come from the context, as there is none; add one, or name an argument with user=")
	case r.userFromContext():
		r.Scope = "perUser"
		return nil
	}
	name, path, _ := strings.Cut(r.directive.options["user"], ".")
	arg, err := r.argument(name)
	if err != nil {
		return err
	}
	if arg.role != roleKey {
		return fmt.Errorf("the argument %s is named twice", name)
	}
	key := "k"
	if r.HasItems() {
		key = "(*k.Args)"
	}
	user, err := r.follow(expression{code: r.inKey(key, arg), typ: arg.Type}, path)
	if err != nil {
		return err
	}
	if user, err = r.asUser(user); err != nil {
		return err
	}
	r.Scope = fmt.Sprintf("%s.PerUserKey(func(k %s) string %s)", r.Pkg("/middleware"), r.fullKeyType(), user.body(`""`))
	return nil
}

func (r *read) userFromContext() bool {
	return r.directive.has("user") && r.directive.options["user"] == ""
}

// HasItems reports whether the read is a batch with further arguments.
func (r *read) HasItems() bool { return r.Kind == "Batch" && len(r.Key) > 0 }

// Struct names the struct for the read's "Key" or "Answer".
func (r *read) Struct(suffix string) string { return r.wrapper.Struct + r.Option + suffix }

// KeyType is that of the arguments in Key. A single one needs no struct.
func (r *read) KeyType() string {
	switch len(r.Key) {
	case 0:
		return "struct{}"
	case 1:
		return r.Type(r.Key[0].Type)
	}
	return r.Struct("Key") + r.wrapper.TypeArgs
}

// fullKeyType is the key that package middleware sees.
func (r *read) fullKeyType() string {
	switch {
	case r.HasItems():
		return fmt.Sprintf("%s.Item[%s, %s]", r.Pkg("/iface"), r.KeyType(), r.Type(r.id))
	case r.Kind == "Batch":
		return r.Type(r.id)
	}
	return r.KeyType()
}

// AnswerType is what the backend func returns beside its error.
func (r *read) AnswerType() string {
	if len(r.Answers) > 1 {
		return r.Struct("Answer") + r.wrapper.TypeArgs
	}
	if r.Kind != "Method" {
		return r.Type(r.Answers[0].Type.Underlying())
	}
	return r.Type(r.Answers[0].Type)
}

// TypeArgs instantiates the read's Kind.
func (r *read) TypeArgs() string {
	if r.Kind == "Method" {
		return "[" + r.fullKeyType() + ", " + r.AnswerType() + "]"
	}
	return "[" + r.fullKeyType() + ", " + r.Type(r.item) + "]"
}

// keyOf makes a key from one piece of code for each argument in Key.
func (r *read) keyOf(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	return r.KeyType() + "{" + strings.Join(values, ", ") + "}"
}

// inKey is the code for one argument of the key in the variable key.
func (r *read) inKey(key string, arg *variable) string {
	if len(r.Key) == 1 {
		return key
	}
	return strings.Trim(key, "(*)") + "." + arg.Name
}

// Do is the call into package middleware, up to the body of the backend func.
func (r *read) Do() string {
	var names []string
	for _, arg := range r.Key {
		names = append(names, arg.Name)
	}
	do := "f." + r.Field + ".Do(" + r.Context()
	given, taken := []string{r.keyOf(names)}, []string{"k " + r.KeyType()}
	if len(r.Key) == 0 {
		taken[0] = "_ struct{}"
	}
	switch r.Kind {
	case "Interval":
		bounds := r.with(roleFrom).Name + ", " + r.with(roleTo).Name
		given, taken = append(given, bounds), append(taken, bounds+" "+r.Type(r.with(roleFrom).Type))
	case "Batch":
		ids := r.with(roleIDs).Name
		given, taken = append(given, ids), append(taken, ids+" []"+r.Type(r.id))
		if r.HasItems() {
			do = r.Pkg("/iface") + ".DoBatch(" + r.Context() + ", f." + r.Field
		} else {
			given, taken = given[1:], taken[1:]
		}
	}
	taken = slices.Insert(taken, 0, "ctx "+r.Pkg("context")+".Context")
	return fmt.Sprintf("%s, %s, func(%s) (%s, error)", do, strings.Join(given, ", "), strings.Join(taken, ", "), r.AnswerType())
}

// Call is the call of the real method from the backend func.
func (r *read) Call() string {
	return r.call(func(arg *variable) string {
		if arg.role == roleKey {
			return r.inKey("k", arg)
		}
		return arg.Name
	})
}

// Unpacked lists the results as they stand in the variable v.
func (r *read) Unpacked() string {
	if len(r.Answers) == 1 {
		return "v"
	}
	return joinEach(r.Answers, func(answer *variable) string { return "v." + answer.Name })
}

// UserFromKey reports whether the user is one of the arguments.
func (r *read) UserFromKey() bool { return r.directive.options["user"] != "" }
