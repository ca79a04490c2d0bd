package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// A spec is a family of types: each release keeps some of every struct's fields,
// in an order of its own.
type spec struct {
	kind   reflect.Kind
	leaf   reflect.Type // or a map's key
	elem   *spec
	fields []*spec
}

type generator struct {
	*rand.Rand
	plain bool // only what gocql can marshal too
}

var (
	plainLeaves = []any{false, int8(0), int16(0), int32(0), int64(0), 0, uint8(0), uint16(0), uint32(0), float32(0), 0.0, ""}
	otherLeaves = []any{uint64(0), complex128(0), time.Time{}, time.Second, []byte{}, [3]byte{}, map[string]string{}, map[int16]struct{}{}}
)

func (g generator) spec(depth int, nullable bool) *spec {
	leaves := plainLeaves
	if !g.plain && g.IntN(3) == 0 {
		leaves = otherLeaves
	}
	s := &spec{leaf: reflect.TypeOf(leaves[g.IntN(len(leaves))])}
	if depth == 0 {
		return s
	}
	kinds := []reflect.Kind{reflect.Invalid, reflect.Struct, reflect.Struct, reflect.Pointer, reflect.Slice, reflect.Map, reflect.Array}
	switch {
	case g.plain && nullable:
		kinds = kinds[:6]
	case g.plain:
		kinds = kinds[:3]
	}
	switch s.kind = kinds[g.IntN(len(kinds))]; s.kind {
	case reflect.Invalid:
	case reflect.Struct:
		for range 1 + g.IntN(5) {
			s.fields = append(s.fields, g.spec(depth-1, true))
		}
	default:
		s.elem = g.spec(depth-1, false)
		if g.plain && s.elem.leaf.Kind() == reflect.Uint8 { // gocql reads an empty blob as nil
			s.elem.leaf = reflect.TypeFor[int8]()
		}
		s.leaf = reflect.TypeOf([]any{"", int32(0), struct {
			K int8 `cql:"k"`
		}{}}[g.IntN(3)])
	}
	return s
}

func (g generator) release(s *spec) reflect.Type {
	switch s.kind {
	case reflect.Invalid:
		return s.leaf
	case reflect.Pointer:
		return reflect.PointerTo(g.release(s.elem))
	case reflect.Slice:
		return reflect.SliceOf(g.release(s.elem))
	case reflect.Array:
		return reflect.ArrayOf(2, g.release(s.elem))
	case reflect.Map:
		return reflect.MapOf(s.leaf, g.release(s.elem))
	}
	var fields []reflect.StructField
	for n, i := range g.Perm(len(s.fields)) {
		if n == 0 || g.IntN(4) > 0 {
			tag := fmt.Sprintf(`lastgood:",optional" cql:"f%d"`, i)
			fields = append(fields, reflect.StructField{Name: fmt.Sprint("F", i), Type: g.release(s.fields[i]), Tag: reflect.StructTag(tag)})
		}
	}
	return reflect.StructOf(fields)
}

func (g generator) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	bits := g.Uint64() >> g.IntN(64)
	switch k := t.Kind(); {
	case g.IntN(6) == 0:
	case t == timeType:
		zone := []*time.Location{time.UTC, time.Local, time.FixedZone("X", g.IntN(90000)-45000)}[g.IntN(3)]
		v.Set(reflect.ValueOf(time.Unix(g.Int64N(1e12)-5e11, int64(bits%1e9)).In(zone)))
	case k == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(bits) * int64(1-2*g.IntN(2)))
	case v.CanUint():
		v.SetUint(bits)
	case v.CanFloat():
		v.SetFloat(g.NormFloat64())
	case v.CanComplex():
		v.SetComplex(complex(g.NormFloat64(), g.NormFloat64()))
	case k == reflect.String:
		v.SetString(string([]rune("abcdefghijklmnopqrstuvwxyz\x00я語")[g.IntN(27):][:g.IntN(3)]) + "0123456789ABCDEFG"[g.IntN(18):])
	case k == reflect.Pointer:
		v.Set(g.value(t.Elem()).Addr())
	case k == reflect.Struct:
		for i := range t.NumField() {
			v.Field(i).Set(g.value(t.Field(i).Type))
		}
	case k == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(4) * g.IntN(4) {
			v.SetMapIndex(g.value(t.Key()), g.value(t.Elem()))
		}
	default:
		if n := g.IntN(4) * g.IntN(4); k == reflect.Slice {
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			v.Index(i).Set(g.value(t.Elem()))
		}
	}
	return v
}

// project returns what a release with the type t should make of v.
func project(v reflect.Value, t reflect.Type) reflect.Value {
	out := reflect.New(t).Elem()
	switch k := t.Kind(); {
	case k != reflect.Struct && k != reflect.Array && v.IsZero():
	case k == reflect.Pointer:
		out.Set(project(v.Elem(), t.Elem()).Addr())
	case k == reflect.Struct && t != timeType:
		for i := range t.NumField() {
			if f := v.FieldByName(t.Field(i).Name); f.IsValid() {
				out.Field(i).Set(project(f, t.Field(i).Type))
			}
		}
	case k == reflect.Map:
		out.Set(reflect.MakeMap(t))
		for key, elem := range v.Seq2() {
			out.SetMapIndex(key, project(elem, t.Elem()))
		}
	case k == reflect.Slice || k == reflect.Array:
		if k == reflect.Slice {
			out.Set(reflect.MakeSlice(t, v.Len(), v.Len()))
		}
		for i := range v.Len() {
			out.Index(i).Set(project(v.Index(i), t.Elem()))
		}
	default:
		out.Set(v)
	}
	return out
}

// dynamic is a Codec for a type that exists only at run time.
type dynamic struct {
	Codec[struct{}]
	typ     reflect.Type
	binding *Binding
}

func check[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func deployDynamic(t *testing.T, catalog *Catalog, table string, typ reflect.Type) *dynamic {
	t.Helper()
	root, _, err := compile(typ, nil, nil, false)
	if err != nil {
		t.Fatal(err)
	}
	d := &dynamic{typ: typ}
	d.own.root = root
	d.layout, d.shapes = describe(root, false)
	for _, s := range d.shapes { // a field that a release lacks is one that it skips, and not a renamed one
		s.skipped = []string{"f0", "f1", "f2", "f3", "f4"}
	}
	plan := NewPlan(*catalog, []Method{{table, d.layout, d.layout}})
	if err := plan.Err(); err != nil {
		t.Fatal(err)
	}
	for _, step := range plan.Steps {
		if catalog.Schema.Has(step) {
			t.Fatalf("a needless step: %s", step.CQL(""))
		}
	}
	*catalog, d.binding = plan.Catalog, plan.Methods[0].Binding
	return d
}

func (d *dynamic) write(t *testing.T, v reflect.Value) []byte {
	t.Helper()
	data, err := d.own.root.fields[0].node.encode(make([]byte, 0, 256), v.Addr().UnsafePointer(), budget{end: MaxValueBytes, depth: MaxDepth})
	if err != nil {
		t.Fatal(err.from("value"))
	}
	return check(d.binding.Convert(nil, string(data)))
}

func (d *dynamic) read(t *testing.T, writer *Layout, data []byte) reflect.Value {
	t.Helper()
	var layout Layout
	if err := json.Unmarshal(writer.text, &layout); err != nil || layout.id != writer.id {
		t.Fatalf("the layout %v does not read back: %v", writer, err)
	}
	out := reflect.New(d.typ)
	if err := check(d.Reader(&layout)).root.decodeRoot(string(data), out.UnsafePointer()); err != nil {
		t.Fatalf("%v: %v", d.typ, err)
	}
	return out.Elem()
}

// Two tables share a store, and their types clash in name all the time.
func TestEveryReleaseReadsEveryOther(t *testing.T) {
	converted := 0
	for seed := range uint64(120) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		var catalog Catalog
		specs, releases := map[string]*spec{"a": g.spec(4, true), "b": g.spec(4, true)}, map[string][]*dynamic{}
		for _, table := range []string{"a", "b", "a", "b", "a", "b"} {
			releases[table] = append(releases[table], deployDynamic(t, &catalog, table, g.release(specs[table])))
		}
		for _, table := range []string{"a", "b"} {
			for _, w := range releases[table] {
				if again := deployDynamic(t, &catalog, table, w.typ); again.binding.layout.id != w.binding.layout.id || len(catalog.Releases[table]) > 3 {
					t.Fatalf("seed %d: a restart changes the layout of %v", seed, w.typ)
				}
				if w.binding.move != nil {
					converted++
				}
				v := g.value(w.typ)
				data := w.write(t, v)
				if !bytes.Equal(data, w.write(t, project(v, w.typ))) {
					t.Fatalf("seed %d: equal values have different bytes", seed)
				}
				for _, r := range releases[table] {
					if got, want := r.read(t, w.binding.layout, data).Interface(), project(v, r.typ).Interface(); !reflect.DeepEqual(got, want) {
						t.Fatalf("seed %d: got %#v\nwant %#v", seed, got, want)
					}
				}
			}
		}
	}
	if converted < 100 {
		t.Errorf("only %d releases needed their fields moved", converted)
	}
}

func TestKeysAreEqualExactlyWhenValuesAre(t *testing.T) {
	for seed := range uint64(300) {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		typ := g.release(g.spec(3, true))
		root, structs, err := compile(typ, nil, nil, true)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range structs {
			n.learnZeros(map[*node]bool{})
		}
		key := func(v reflect.Value) string {
			data, err := root.fields[0].node.appendKey(nil, v.Addr().UnsafePointer(), budget{end: MaxKeyBytes, depth: MaxDepth})
			if err != nil {
				t.Fatal(err.from("key"))
			}
			return string(data)
		}
		seen := map[string]any{}
		for range 30 {
			v := g.value(typ)
			if other, ok := seen[key(v)]; ok && !reflect.DeepEqual(other, v.Interface()) {
				t.Fatalf("seed %d: %#v and %#v have one key", seed, other, v)
			}
			if seen[key(v)] = v.Interface(); key(project(v, typ)) != key(v) {
				t.Fatalf("seed %d: a copy of %#v has another key", seed, v)
			}
		}
	}
}
