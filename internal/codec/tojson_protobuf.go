package codec

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"
)

// The layout of a protobuf message has a member "name=number" for each field,
// whose kind is the field's. That is enough to read the wire format
// (https://protobuf.dev/programming-guides/encoding/), which is done here so
// that a program without protobuf does not have to link it.

const (
	protoTimestamp = "google.protobuf.Timestamp"
	protoDuration  = "google.protobuf.Duration"
)

func isProtoMessage(format string) bool {
	return format == "protobuf" || format == protoTimestamp || format == protoDuration
}

// The wire types. Groups, which are obsolete, are not read.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// A wireValue is one occurrence of a field.
type wireValue struct {
	wire   uint64
	number uint64 // unless wire is wireBytes
	data   string
}

func cutUvarint(data string) (v uint64, rest string, ok bool) {
	v, size := binary.Uvarint([]byte(data[:min(len(data), binary.MaxVarintLen64)]))
	if size <= 0 {
		return 0, "", false
	}
	return v, data[size:], true
}

func cutWire(wire uint64, data string) (v wireValue, rest string, ok bool) {
	v.wire = wire
	switch {
	case wire == wireVarint:
		v.number, rest, ok = cutUvarint(data)
		return v, rest, ok
	case wire == wireFixed64 && len(data) >= 8:
		v.number = binary.LittleEndian.Uint64([]byte(data[:8]))
		return v, data[8:], true
	case wire == wireFixed32 && len(data) >= 4:
		v.number = uint64(binary.LittleEndian.Uint32([]byte(data[:4])))
		return v, data[4:], true
	case wire == wireBytes:
		size, rest, ok := cutUvarint(data)
		if ok && size <= uint64(len(rest)) {
			v.data = rest[:size]
			return v, rest[size:], true
		}
	}
	return v, "", false
}

// splitMessage returns the values of each field, and the fields' numbers in order of appearance.
func splitMessage(data string) (values map[string][]wireValue, numbers []string, ok bool) {
	values = map[string][]wireValue{}
	for data != "" {
		tag, rest, tagOK := cutUvarint(data)
		v, rest, valueOK := cutWire(tag&7, rest)
		if !tagOK || !valueOK {
			return nil, nil, false
		}
		number := strconv.FormatUint(tag>>3, 10)
		if values[number] == nil {
			numbers = append(numbers, number)
		}
		values[number], data = append(values[number], v), rest
	}
	return values, numbers, true
}

// protoMessage writes the fields that are set. One that the writer did not know is named by its number.
func (w *jsonWriter) protoMessage(s *shape, data string) {
	values, numbers, ok := splitMessage(data)
	if !ok {
		w.bytes(data)
		return
	}
	lastOf := func(number string) int64 {
		if all := values[number]; all != nil {
			return int64(all[len(all)-1].number)
		}
		return 0
	}
	if protoKind(s) == protoTimestamp {
		w.quote(time.Unix(lastOf("1"), lastOf("2")).UTC().Format(time.RFC3339Nano))
		return
	}
	w.raw("{")
	w.nested(func() {
		for _, number := range numbers {
			name, field := protoField(s, number)
			w.name(name)
			all := values[number]
			if protoKind(field) == "repeated" && len(field.members) == 1 && field.members[0].shape != nil {
				w.protoList(field.members[0].shape, all)
			} else {
				w.protoValue(field, all[len(all)-1])
			}
		}
	})
	w.raw("}")
}

var unknownProtoField = &shape{kind: "format repeated", members: []member{{shape: &shape{kind: "format unknown"}}}}

func protoField(message *shape, number string) (name string, field *shape) {
	for _, m := range message.members {
		if name, n, _ := strings.Cut(m.name, "="); n == number && m.shape != nil {
			return name, m.shape
		}
	}
	return number, unknownProtoField
}

func protoKind(s *shape) string {
	return strings.TrimPrefix(strings.TrimPrefix(s.kind, "format "), "optional ")
}

// packedWire has the wire type of each kind that a repeated field may pack.
var packedWire = map[string]uint64{
	"bool": wireVarint, "enum": wireVarint, "int32": wireVarint, "int64": wireVarint,
	"uint32": wireVarint, "uint64": wireVarint, "sint32": wireVarint, "sint64": wireVarint,
	"fixed32": wireFixed32, "sfixed32": wireFixed32, "float": wireFixed32,
	"fixed64": wireFixed64, "sfixed64": wireFixed64, "double": wireFixed64,
}

func (w *jsonWriter) protoList(element *shape, values []wireValue) {
	wire, packable := packedWire[protoKind(element)]
	w.raw("[")
	for _, v := range values {
		if !packable || v.wire != wireBytes {
			w.comma()
			w.protoValue(element, v)
			continue
		}
		for data := v.data; data != ""; {
			var ok bool
			v, data, ok = cutWire(wire, data)
			w.failed = w.failed || !ok
			w.comma()
			w.protoValue(element, v)
		}
	}
	w.raw("]")
}

func (w *jsonWriter) protoValue(field *shape, v wireValue) {
	kind := protoKind(field)
	if v.wire == wireBytes {
		switch {
		case isProtoMessage(kind):
			w.protoMessage(field, v.data)
		case kind == "bytes":
			w.bytes(v.data)
		default:
			w.text(v.data)
		}
		return
	}
	switch kind {
	case "bool":
		w.raw(strconv.FormatBool(v.number != 0))
	case "float":
		w.float(float64(math.Float32frombits(uint32(v.number))), 32)
	case "double":
		w.float(math.Float64frombits(v.number), 64)
	case "sint32", "sint64":
		w.raw(strconv.FormatInt(int64(v.number>>1)^-int64(v.number&1), 10))
	case "int32", "sfixed32", "enum":
		w.raw(strconv.FormatInt(int64(int32(v.number)), 10))
	case "int64", "sfixed64":
		w.raw(strconv.FormatInt(int64(v.number), 10))
	default:
		w.raw(strconv.FormatUint(v.number, 10))
	}
}
