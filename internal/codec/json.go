package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

func jsonFormat(t reflect.Type) *Format {
	content := DescribedField{Name: "json", Type: describeJSON(t, map[reflect.Type]*Description{})}
	unmarshal := func(v any, data []byte) error { return json.Unmarshal(data, v) }
	f := pairFormat(Description{Name: "json", Fields: []DescribedField{content}}, true, json.Marshal, unmarshal)
	f.reflects = !marshalsItself(t)
	return f
}

func marshalsItself(t reflect.Type) bool {
	return has[json.Marshaler](t) || has[encoding.TextMarshaler](t)
}

// describeJSON lists what encoding/json would write, so that a field which the
// writer did not know is noticed inside JSON as it is anywhere else. Pointers and
// the lengths of arrays count, since it reads null as zero and pads or cuts an array.
func describeJSON(t reflect.Type, seen map[reflect.Type]*Description) *Description {
	if d := seen[t]; d != nil {
		return d
	}
	d := &Description{Name: t.Kind().String()}
	seen[t] = d
	switch {
	case t == durationType:
		d.Name = "duration"
	case marshalsItself(t):
		d.Name = "marshalled"
	case holdsElements(t):
		d.Fields = []DescribedField{{Name: elementName, Type: describeJSON(t.Elem(), seen)}}
		if t.Kind() == reflect.Array {
			d.Name += " of " + strconv.Itoa(t.Len())
		}
		if t.Kind() == reflect.Map {
			d.Fields = append(d.Fields, DescribedField{Name: keyName, Type: describeJSON(t.Key(), seen)})
		}
	case t.Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			promotes := f.Anonymous && name == "" && pointee(f.Type).Kind() == reflect.Struct
			if !f.IsExported() || f.Tag.Get("json") == "-" || promotes {
				continue
			}
			if name == "" {
				name = f.Name
			}
			optional := strings.Contains(f.Tag.Get("lastgood"), ",optional")
			d.Fields = append(d.Fields, DescribedField{Name: name, Type: describeJSON(f.Type, seen), Optional: optional})
		}
	}
	return d
}

// coveringKey makes JSON refuse a key of which it would drop a part. Two calls
// that differ only there would be given each other's answers.
func coveringKey(f *Format) *Format {
	checked := *f
	checked.Append = func(dst []byte, v any) ([]byte, error) {
		out, err := f.Append(dst, v) // first, since it refuses a cycle
		if err == nil && jsonDrops(reflect.ValueOf(v), MaxDepth) {
			return nil, &ValueError{
				Problem: `JSON would leave part of the key out: an unexported or json:"-" field, or invalid UTF-8`,
				Fix:     "remove the JSON encoding from the key's options, and name what may be left out with codec.Skip",
			}
		}
		return out, err
	}
	return &checked
}

func jsonDrops(v reflect.Value, depth int) bool {
	if !v.IsValid() || v.IsZero() || marshalsItself(v.Type()) {
		return false
	}
	drops := depth == 0
	switch v.Kind() {
	case reflect.String:
		return !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		return drops || jsonDrops(v.Elem(), depth-1)
	case reflect.Slice, reflect.Array:
		for i := 0; !drops && i < v.Len(); i++ {
			drops = jsonDrops(v.Index(i), depth-1)
		}
	case reflect.Map:
		for it := v.MapRange(); !drops && it.Next(); {
			drops = jsonDrops(it.Key(), depth-1) || jsonDrops(it.Value(), depth-1)
		}
	case reflect.Struct:
		for i := 0; !drops && i < v.NumField(); i++ {
			f := v.Type().Field(i)
			promotes := f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
			hidden := !f.IsExported() && !promotes || f.Tag.Get("json") == "-"
			drops = hidden && !v.Field(i).IsZero() || jsonDrops(v.Field(i), depth-1)
		}
	}
	return drops
}

// hiddenFromJSON reports whether a field of v is set, and does not come back
// through the JSON methods of v's type.
func hiddenFromJSON(v reflect.Value, field int) (hidden bool) {
	if v.Field(field).IsZero() {
		return false
	}
	defer func() { hidden = recover() != nil || hidden }()
	back := reflect.New(v.Type())
	data, err := v.Addr().Interface().(jsonPair).MarshalJSON()
	return err != nil || back.Interface().(jsonPair).UnmarshalJSON(data) != nil ||
		!alike(v.Field(field), back.Elem().Field(field), MaxDepth)
}
