package codec

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// Options says how values are stored, where the defaults and struct tags do not
// suffice. Nothing in it reaches a key. Nil means the defaults.
type Options struct {
	// Overrides apply in order, after tags. One for a type that the value does
	// not contain does nothing, so methods can share a list.
	Overrides []Override
	// Encodings are offered every type, and the first that accepts one stores it.
	Encodings []Encoding
}

// KeyOptions says how keys are covered. Nil means every field, exactly.
type KeyOptions struct {
	// Overrides apply in order. Take care with [Skip]: calls that differ only in
	// a skipped field are given each other's answers.
	Overrides []Override
	// Encodings are offered every type. One that is used for a key must give
	// equal bytes for equal values, and different bytes for different ones.
	Encodings []Encoding
}

// An Override does for any type what a struct tag does for your own.
//
// It is rooted at a type T, and applies wherever T occurs in a value. A path is
// a list of Go field names from T, such as "Spec.Containers.Image". It passes
// through pointers, slices, arrays and the values of maps without naming them.
type Override struct {
	root    reflect.Type
	path    string
	edit    func(*settings) // of the field at path
	name    string          // of the type or the variant
	encode  Encoding        // of the type
	variant reflect.Type
}

// Skip leaves a field out, like the tag `lastgood:"-"`. It comes back as zero.
func Skip[T any](path string) Override {
	return onField[T](path, func(s *settings) { s.skip = true })
}

// Optional says that zero is a true value for a field in answers that were
// stored before it existed, like the tag `lastgood:",optional"`. In a key, it
// keeps the entries of older releases for as long as the field is zero.
func Optional[T any](path string) Override {
	return onField[T](path, func(s *settings) { s.optional = true })
}

// Rename sets a field's stored name, like the tag `lastgood:"name"`.
func Rename[T any](path, name string) Override {
	return onField[T](path, func(s *settings) { s.name = name })
}

// Include stores an unexported field, as any lastgood tag on it would.
func Include[T any](path string) Override {
	return onField[T](path, func(s *settings) { s.include = true })
}

// EncodeField replaces the encoding of one field, or of the elements that it holds.
func EncodeField[T any](path string, e Encoding) Override {
	return onField[T](path, func(s *settings) { s.encoding, s.include = &e, true })
}

// Encode replaces the encoding of T.
func Encode[T any](e Encoding) Override {
	return Override{root: reflect.TypeFor[T](), encode: e}
}

// TypeName names the CQL type of T when it is first created. The suffix "_t" is added.
func TypeName[T any](name string) Override {
	return Override{root: reflect.TypeFor[T](), name: name}
}

// Variant declares that the interface I may hold a V, and the name under which
// that is stored. V and *V are different variants.
func Variant[I, V any](name string) Override {
	return Override{root: reflect.TypeFor[I](), variant: reflect.TypeFor[V](), name: name}
}

func onField[T any](path string, edit func(*settings)) Override {
	return Override{root: reflect.TypeFor[T](), path: path, edit: edit}
}

// settings is what tags and overrides say about one field.
type settings struct {
	name                    string
	skip, optional, include bool
	encoding                *Encoding // a pointer, so that it can be a map key
}

// rule is a field override on its way down to its field.
type rule struct {
	id   int
	path []string // direct fields only: embedded structs are spelled out
	edit func(*settings)
}

var storedName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

func checkName(name string) error {
	if !storedName.MatchString(name) {
		return fmt.Errorf("the stored name %q must be letters, digits and underscores, and not start with a digit", name)
	}
	return nil
}

// register files one override under the type that it applies to.
func (c *compiler) register(id int, o Override) error {
	switch {
	case o.edit != nil:
		path, err := resolve(o.root, o.path)
		if err != nil {
			return err
		}
		root := innermost(o.root)
		c.rules[root] = append(c.rules[root], rule{id, path, o.edit})
	case o.variant != nil:
		if o.root.Kind() != reflect.Interface || o.variant.Kind() == reflect.Interface || !o.variant.Implements(o.root) {
			return fmt.Errorf(
				"codec.Variant[%v, %v]: the first type must be an interface, and the second a concrete type that implements it",
				o.root,
				o.variant,
			)
		}
		c.variants[o.root] = append(c.variants[o.root], o)
		return checkName(o.name)
	case o.encode != nil:
		c.encodings[pointee(o.root)] = &o.encode
	case o.name != "":
		c.names[pointee(o.root)] = o.name
		return checkName(o.name)
	default:
		return errors.New(
			"an override is empty: make it with a function such as codec.Skip, and give it a name or an encoding if it takes one",
		)
	}
	return nil
}

// resolve checks a path, so that a typing error is not a silent no-op.
func resolve(root reflect.Type, path string) ([]string, error) {
	var direct []string
	t := root
	for name := range strings.SplitSeq(strings.ReplaceAll(path, "[]", ""), ".") {
		t = innermost(t)
		var f reflect.StructField
		found := t.Kind() == reflect.Struct
		if found {
			f, found = t.FieldByName(name)
		}
		if !found {
			return nil, fmt.Errorf(
				"the override for %q of %v: %v has no field %q; a path is Go field names joined by dots",
				path,
				root,
				t,
				name,
			)
		}
		for i := range f.Index {
			direct = append(direct, t.FieldByIndex(f.Index[:i+1]).Name)
		}
		t = f.Type
	}
	return direct, nil
}

// innermost strips pointers and collections.
func innermost(t reflect.Type) reflect.Type {
	for i := 0; i < MaxDepth && holdsElements(t); i++ { // type L []L has no end
		t = t.Elem()
	}
	return t
}

func holdsElements(t reflect.Type) bool {
	k := t.Kind()
	return k == reflect.Pointer || k == reflect.Slice || k == reflect.Array || k == reflect.Map
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// parseTag reads `lastgood:"name,option,..."`. A key heeds only the name and
// "optional", which cannot make two different keys equal.
func (c *compiler) parseTag(f reflect.StructField) (settings, error) {
	tag, tagged := f.Tag.Lookup("lastgood")
	if tag == "-" {
		return settings{skip: !c.key}, nil
	}
	words := strings.Split(tag, ",")
	s := settings{name: strings.TrimSpace(words[0]), include: tagged}
	for _, word := range words[1:] {
		word = strings.TrimSpace(word)
		switch b := Builtin(word); {
		case word == "optional":
			s.optional = true
		case b.goName() == "":
			return s, fmt.Errorf("unknown tag option %q: use optional, blob, timestamp, date, text, binary or json", word)
		case !c.key:
			if c.builtins[b] == nil {
				c.builtins[b] = new(Encoding(b))
			}
			s.encoding = c.builtins[b]
		}
	}
	return s, nil
}
