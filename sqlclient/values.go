package sqlclient

import (
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"

	"github.com/lastgood/lastgood/codec"
)

// A stored value is one of these tags and its bytes. They are part of the stored
// format.
const (
	tagNull byte = iota
	tagFalse
	tagTrue
	tagInt64    // a varint
	tagFloat64  // 8 bytes, little-endian
	tagFloat32  // the same, of its 32 bits
	tagString   // a length and the bytes
	tagBytes    // the same
	tagNilBytes // a []byte that is nil, which is not NULL
	tagUTC      // a time: seconds as a varint, and nanoseconds as another
	tagLocal    // the same, and the offset that time.Local had
	tagTime     // a length, and a time in any other zone as the codec writes it
	tagInteger  // an index in integerTypes, and a varint of its bits
)

// integerTypes are those beside int64 that drivers return, though database/sql
// does not list them.
var integerTypes = []reflect.Type{
	reflect.TypeFor[uint64](), reflect.TypeFor[uint32](), reflect.TypeFor[uint16](), reflect.TypeFor[uint8](),
	reflect.TypeFor[uint](), reflect.TypeFor[int32](), reflect.TypeFor[int16](), reflect.TypeFor[int8](),
	reflect.TypeFor[int](),
}

var timeCodec, _ = codec.New[time.Time](nil) // only a faulty tag or override fails

// appendValue returns false for a value that it could not give back exactly.
func appendValue(dst []byte, value driver.Value) (_ []byte, ok bool) {
	switch v := value.(type) {
	case nil:
		return append(dst, tagNull), true
	case string:
		return appendBytes(append(dst, tagString), v), true
	case int64:
		return binary.AppendVarint(append(dst, tagInt64), v), true
	case []byte:
		if v == nil {
			return append(dst, tagNilBytes), true
		}
		return appendBytes(append(dst, tagBytes), v), true
	case bool:
		if v {
			return append(dst, tagTrue), true
		}
		return append(dst, tagFalse), true
	case float64:
		return binary.LittleEndian.AppendUint64(append(dst, tagFloat64), math.Float64bits(v)), true
	case float32:
		return binary.LittleEndian.AppendUint64(append(dst, tagFloat32), uint64(math.Float32bits(v))), true
	case time.Time:
		return appendTime(dst, v)
	}
	return appendInteger(dst, reflect.ValueOf(value))
}

func appendTime(dst []byte, t time.Time) (_ []byte, ok bool) {
	instant := func(tag byte) []byte {
		return binary.AppendVarint(binary.AppendVarint(append(dst, tag), t.Unix()), int64(t.Nanosecond()))
	}
	switch t.Location() {
	case time.UTC:
		return instant(tagUTC), true
	case time.Local:
		_, offset := t.Zone()
		return binary.AppendVarint(instant(tagLocal), int64(offset)), true
	}
	encoded, err := timeCodec.Append(nil, t)
	return appendBytes(append(dst, tagTime), encoded), err == nil
}

func appendInteger(dst []byte, v reflect.Value) (_ []byte, ok bool) {
	for i, t := range integerTypes {
		if v.Type() == t {
			bits := v.Convert(reflect.TypeFor[int64]()).Int()
			return binary.AppendVarint(append(dst, tagInteger, byte(i)), bits), true
		}
	}
	return dst, false
}

var errDamaged = errors.New("sqlclient: the stored rows are damaged")

// A valueReader decodes result.Data, which must be the reader's alone: the []byte
// values that it returns are parts of it.
type valueReader struct {
	data    []byte
	text    string // a copy of data, made for the first string
	at      int
	damaged bool
}

func (r *valueReader) readRow(dest []driver.Value) error {
	for i := range dest {
		dest[i] = r.value()
	}
	if r.damaged {
		return errDamaged
	}
	return nil
}

func (r *valueReader) value() driver.Value {
	switch tag := r.byte(); tag {
	case tagNull:
		return nil
	case tagFalse, tagTrue:
		return tag == tagTrue
	case tagInt64:
		return r.varint()
	case tagFloat64:
		return math.Float64frombits(r.uint64())
	case tagFloat32:
		return math.Float32frombits(uint32(r.uint64()))
	case tagString:
		return r.string()
	case tagBytes:
		from, to := r.sized()
		return r.data[from:to:to]
	case tagNilBytes:
		return []byte(nil)
	case tagUTC:
		return time.Unix(r.varint(), r.varint()).UTC()
	case tagLocal:
		return localTime(time.Unix(r.varint(), r.varint()), int(r.varint()))
	case tagTime:
		t, err := timeCodec.Decode(r.string())
		r.damaged = r.damaged || err != nil
		return t
	case tagInteger:
		if i := int(r.byte()); i < len(integerTypes) {
			return reflect.ValueOf(r.varint()).Convert(integerTypes[i]).Interface()
		}
	}
	r.damaged = true
	return nil
}

// localTime keeps the wall clock of a time that a machine in another zone stored.
func localTime(t time.Time, offset int) time.Time {
	if _, here := t.Zone(); here != offset {
		return t.In(time.FixedZone("", offset))
	}
	return t
}

// advance moves past n bytes, and reports whether there were as many.
func (r *valueReader) advance(n uint64) bool {
	if n > uint64(len(r.data)-r.at) {
		r.damaged = true
		return false
	}
	r.at += int(n)
	return true
}

func (r *valueReader) byte() byte {
	if !r.advance(1) {
		return tagNull
	}
	return r.data[r.at-1]
}

func (r *valueReader) uint64() uint64 {
	if !r.advance(8) {
		return 0
	}
	return binary.LittleEndian.Uint64(r.data[r.at-8:])
}

func (r *valueReader) varint() int64 {
	value, n := binary.Varint(r.data[r.at:])
	r.damaged = r.damaged || n <= 0
	r.at += max(n, 0)
	return value
}

func (r *valueReader) sized() (from, to int) {
	size, n := binary.Uvarint(r.data[r.at:])
	r.damaged = r.damaged || n <= 0
	r.at += max(n, 0)
	from = r.at
	r.advance(size)
	return from, r.at
}

func (r *valueReader) string() string {
	if r.text == "" {
		r.text = string(r.data)
	}
	from, to := r.sized()
	return r.text[from:to]
}
