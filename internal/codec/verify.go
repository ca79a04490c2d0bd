package codec

import (
	"bytes"
	"fmt"
	"math/big"
	"reflect"
	"time"
)

// verified makes a format that the user did not ask for prove itself on each
// value. Many marshallers round, or print a secret as stars.
func verified(f *Format, t reflect.Type, pair Builtin) *Format {
	checked := *f
	checked.Append = func(dst []byte, v any) ([]byte, error) {
		out, err := f.Append(dst, v)
		if err != nil {
			return nil, err
		}
		back := reflect.New(t)
		if f.Decode(bytes.Clone(out[len(dst):]), back.Interface()) != nil || !alike(reflect.ValueOf(v), back, MaxDepth) {
			return nil, &ValueError{
				Problem: fmt.Sprintf("the %s marshalling of %s does not give the same value back", pair, typeString(t)),
				Fix: fmt.Sprintf(
					"add the override codec.Include[%s](%q), and one for each other field, to store the fields themselves, "+
						"or codec.Encode[%[1]s](codec.%[3]s) if what it loses does not matter",
					typeString(t),
					t.Field(0).Name,
					pair.goName(),
				),
			}
		}
		return out, nil
	}
	return &checked
}

// alike is reflect.DeepEqual, but for what a type's own methods commonly treat
// as equal: nil and empty, a nil and a zero *big.Int, and two forms of one time.
func alike(a, b reflect.Value, depth int) bool {
	if !a.IsValid() || !b.IsValid() {
		return (!a.IsValid() || a.IsZero()) && (!b.IsValid() || b.IsZero())
	}
	if depth--; depth < 0 || a.Type() != b.Type() {
		return false
	}
	if a.Type() == timeType && a.CanAddr() && b.CanAddr() {
		x, y := as[time.Time](a.Addr().UnsafePointer()), as[time.Time](b.Addr().UnsafePointer())
		return x.Format(time.RFC3339Nano) == y.Format(time.RFC3339Nano)
	}
	same := true
	switch a.Kind() {
	case reflect.Pointer:
		if a.IsNil() != b.IsNil() && a.Type() != reflect.TypeFor[*big.Int]() {
			return false
		}
		return a.Pointer() == b.Pointer() || alike(a.Elem(), b.Elem(), depth)
	case reflect.Interface:
		return a.IsNil() == b.IsNil() && alike(a.Elem(), b.Elem(), depth)
	case reflect.Struct:
		for i := 0; same && i < a.NumField(); i++ {
			same = alike(a.Field(i), b.Field(i), depth)
		}
	case reflect.Slice, reflect.Array:
		same = a.Len() == b.Len()
		for i := 0; same && i < a.Len(); i++ {
			same = alike(a.Index(i), b.Index(i), depth)
		}
	case reflect.Map:
		same = a.Len() == b.Len()
		for it := a.MapRange(); same && it.Next(); {
			other := b.MapIndex(it.Key())
			same = other.IsValid() && alike(it.Value(), other, depth)
		}
	case reflect.Func:
		return a.Pointer() == b.Pointer()
	default:
		return a.Equal(b)
	}
	return same
}
