package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// JSON decodes a value that was stored in this layout, with no need of its Go type.
//
// Fields have their stored names, and numbers all their digits. Bytes, and a
// string that is not UTF-8, are {"base64": ...}. A map whose keys are neither
// text nor integers is a list of {"key": ..., "value": ...}, and a declared
// variant is an object whose one member has its name.
func (l *Layout) JSON(value []byte) (json.RawMessage, error) {
	w := new(jsonWriter)
	w.quoter = json.NewEncoder(&w.out)
	w.quoter.SetEscapeHTML(false)
	answers := w.fields(l.root, view(value), w.member)
	if w.failed || answers != 1 {
		return nil, errors.New("codec: the stored value does not match its layout")
	}
	return w.out.Bytes(), nil
}

// A jsonWriter notes bytes that do not fit their shape, and its output is then void.
type jsonWriter struct {
	out    bytes.Buffer
	quoter *json.Encoder // writes to out
	depth  int
	failed bool
}

func (w *jsonWriter) raw(text string) { w.out.WriteString(text) }

// comma separates an element or a member from the one before it, if any.
func (w *jsonWriter) comma() {
	if last := w.out.Bytes()[w.out.Len()-1]; last != '[' && last != '{' {
		w.raw(",")
	}
}

func (w *jsonWriter) name(name string) {
	w.comma()
	w.quote(name)
	w.raw(":")
}

func (w *jsonWriter) quote(text string) {
	_ = w.quoter.Encode(text)       // a string into memory cannot fail
	w.out.Truncate(w.out.Len() - 1) // Encode ends the line
}

func (w *jsonWriter) text(data string) {
	if utf8.ValidString(data) {
		w.quote(data)
	} else {
		w.bytes(data)
	}
}

func (w *jsonWriter) bytes(data string) {
	w.raw(`{"base64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + `"}`)
}

func (w *jsonWriter) float(v float64, bits int) {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		w.quote(fmt.Sprint(v))
		return
	}
	format := byte('f')
	if size := math.Abs(v); size >= 1e21 || size != 0 && size < 1e-6 {
		format = 'e'
	}
	w.raw(strconv.FormatFloat(v, format, -1, bits))
}

// nested runs write one level down, unless that is deeper than any stored value.
func (w *jsonWriter) nested(write func()) {
	w.failed = w.failed || w.depth > MaxDepth
	if !w.failed {
		w.depth++
		write()
		w.depth--
	}
}

// fields visits the members of a struct, a union or a tuple, and returns their number.
func (w *jsonWriter) fields(s *shape, data string, visit func(m member, data string, present bool)) (count int) {
	for _, m := range s.members {
		value, rest, present := cut(data)
		if !present {
			var ok bool
			rest, ok = cutNull(data)
			w.failed = w.failed || !ok
		}
		if m.shape != nil {
			visit(m, value, present)
			count++
		}
		data = rest
	}
	// A struct with no stored field is one null.
	rest, ok := cutNull(data)
	w.failed = w.failed || !ok || rest != ""
	return count
}

func (w *jsonWriter) member(m member, data string, present bool) {
	if present {
		w.value(m.shape, data)
	} else {
		w.raw("null")
	}
}

func (w *jsonWriter) value(s *shape, data string) {
	if format, ok := strings.CutPrefix(s.kind, "format "); ok {
		w.format(s, format, data)
		return
	}
	switch s.kind {
	case kindStruct:
		w.raw("{")
		w.nested(func() {
			w.fields(s, data, func(m member, data string, present bool) {
				w.name(m.name)
				w.member(m, data, present)
			})
		})
		w.raw("}")
	case kindBox:
		w.nested(func() { w.fields(s, data, w.member) })
	case kindUnion:
		w.nested(func() { w.union(s, data) })
	case kindList, kindSet, kindMap:
		w.nested(func() { w.collection(s, data) })
	default:
		w.scalar(s.kind, data)
	}
}

func (w *jsonWriter) union(s *shape, data string) {
	// What an empty interface holds undeclared reads best bare, as in the JSON that it often came from.
	bare := 0
	for bare < min(len(s.members), len(anyVariants)) && s.members[bare].name == anyVariants[bare].name {
		bare++
	}
	at, held := 0, 0
	w.fields(s, data, func(m member, data string, present bool) {
		at++
		if !present {
			return
		}
		held++
		if bare == len(anyVariants) && at <= bare {
			w.value(m.shape, data)
			return
		}
		w.raw("{")
		w.name(m.name)
		w.value(m.shape, data)
		w.raw("}")
	})
	w.failed = w.failed || held != 1
}

func (w *jsonWriter) collection(s *shape, data string) {
	count, data, ok := cutCount(data, len(s.members))
	next := func() (value string) {
		if ok {
			value, data, ok = cut(data)
		}
		return value
	}
	first, brackets := s.members[0].shape, "[]"
	asObject := s.kind == kindMap && (first.cql == "text" && first.kind == "string" || isIntegerKind(first.kind))
	if asObject {
		brackets = "{}"
	}
	w.raw(brackets[:1])
	for range count {
		switch {
		case asObject:
			key := next()
			if first.kind != "string" && key != "" {
				key = parseVarint(key).String()
			}
			w.name(key)
			w.value(s.members[1].shape, next())
		case s.kind == kindMap:
			w.comma()
			w.raw(`{"key":`)
			w.value(first, next())
			w.raw(`,"value":`)
			w.value(s.members[1].shape, next())
			w.raw("}")
		default:
			w.comma()
			w.value(first, next())
		}
	}
	w.raw(brackets[1:])
	w.failed = w.failed || !ok || data != ""
}

// isIntegerKind covers the kinds that are stored in two's complement, of whatever width.
func isIntegerKind(kind string) bool {
	name := strings.TrimRight(kind, "123468")
	return name == "int" || name == "uint" || name == "varint"
}

func (w *jsonWriter) scalar(kind, data string) {
	switch size := len(data); {
	case kind == "string":
		w.text(data)
	case kind == "bytes":
		w.bytes(data)
	case kind == "bool" && size == 1:
		w.raw(strconv.FormatBool(data[0] != 0))
	case isIntegerKind(kind) && size > 0:
		w.raw(parseVarint(data).String())
	case kind == "float32" && size == 4:
		w.float(float64(math.Float32frombits(be32(data))), 32)
	case kind == "float64" && size == 8:
		w.float(math.Float64frombits(be64(data)), 64)
	case kind == "complex64" && size == 16:
		w.quote(fmt.Sprint(complex(math.Float32frombits(be32(data[4:])), math.Float32frombits(be32(data[12:])))))
	case kind == "complex128" && size == 24:
		w.quote(fmt.Sprint(complex(math.Float64frombits(be64(data[4:])), math.Float64frombits(be64(data[16:])))))
	case kind == "decimal" && size > 4:
		w.raw(decimalText(parseVarint(data[4:]), int(int32(be32(data)))))
	case kind == "duration" && size == 8:
		w.quote(time.Duration(be64(data)).String())
	case kind == "uuid" && size == 16:
		w.quote(fmt.Sprintf("%x-%x-%x-%x-%x", data[:4], data[4:6], data[6:8], data[8:10], data[10:]))
	case kind == "inet" && size == 0:
		w.quote("")
	case kind == "inet" && isInet(size):
		ip, _ := netip.AddrFromSlice([]byte(data))
		w.quote(ip.Unmap().String())
	case kind == "time":
		var t time.Time
		w.failed = decodeTime(data, &t) != nil || w.failed
		w.quote(t.Format(time.RFC3339Nano))
	case kind == "timestamp" && size == 8:
		w.quote(time.UnixMilli(int64(be64(data))).UTC().Format(time.RFC3339Nano))
	case kind == "date" && size == 4:
		w.quote(time.Unix((int64(be32(data))-epochDay)*secondsPerDay, 0).UTC().Format(time.DateOnly))
	default:
		w.failed = true
	}
}

// decimalText spells coefficient × 10^-scale, and keeps the zeros at the end of a fraction.
func decimalText(coefficient *big.Int, scale int) string {
	const longestFraction = 100
	if scale == 0 {
		return coefficient.String()
	}
	if scale < 0 || scale > longestFraction {
		return fmt.Sprintf("%ve%d", coefficient, -int64(scale))
	}
	digits, negative := strings.CutPrefix(coefficient.String(), "-")
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	text := digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	if negative {
		return "-" + text
	}
	return text
}

// format writes what a marshaller made, as readably as its name allows.
func (w *jsonWriter) format(s *shape, name, data string) {
	switch {
	case name == string(JSON) && json.Valid([]byte(data)):
		_ = json.Compact(&w.out, []byte(data)) // it is valid
	case isProtoMessage(name):
		w.protoMessage(s, data)
	case s.cql == "text":
		w.text(data)
	case name == "big.Float":
		f := new(big.Float)
		w.failed = f.GobDecode([]byte(data)) != nil || w.failed
		notation := byte('g')
		if exponent := f.MantExp(nil); max(exponent, -exponent, int(f.Prec())) > 1<<14 {
			notation = 'p' // its decimal digits could take hours to find
		}
		w.quote(f.Text(notation, -1))
	default:
		w.bytes(data)
	}
}
