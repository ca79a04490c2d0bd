package middleware

import (
	"encoding"
	"reflect"
)

// keyParts returns the bytes that each field adds to a struct key, by name, so
// that readiness can name one that never repeats. A field that an option leaves
// out adds the same bytes every time. Any other key is one part.
func (b *base[K, S]) keyParts(key K) map[string]string {
	parts := map[string]string{}
	add := func(name string, key K) {
		if encoded, err := b.keys.Append(nil, key); err == nil {
			parts[name] = string(encoded)
		}
	}
	whole := reflect.ValueOf(&key).Elem()
	fields := reflect.Indirect(whole)
	if fields.Kind() != reflect.Struct || fields.Addr().Type().Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		add("key", key)
		return parts
	}
	// The unexported fields of a protobuf message are caches, not part of its value.
	_, message := reflect.TypeAssert[interface{ ProtoMessage() }](fields.Addr())
	for i := range fields.NumField() {
		field := fields.Type().Field(i)
		if message && !field.IsExported() {
			continue
		}
		var alone K
		to := reflect.ValueOf(&alone).Elem()
		if whole.Kind() == reflect.Pointer {
			to.Set(reflect.New(fields.Type()))
		}
		settable(reflect.Indirect(to).Field(i)).Set(settable(fields.Field(i)))
		add("field "+field.Name, alone)
	}
	return parts
}

// settable lifts the ban on an unexported field, which is part of a key too.
func settable(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
