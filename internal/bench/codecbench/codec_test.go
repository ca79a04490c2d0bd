package codecbench

import (
	"bytes"
	"testing"

	"github.com/bytedance/sonic"
	sonicencoder "github.com/bytedance/sonic/encoder"
	"github.com/fxamacker/cbor/v2"
	goccy "github.com/goccy/go-json"
	"github.com/gocql/gocql"
	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/bench/shapes"
	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

// A contestant reuses its buffer if its API allows that, and is given a pointer
// if it takes an interface, so that it pays for no copy.
type contestant[T any] struct {
	name   string
	encode func(v *T) ([]byte, error)
	decode func(data []byte, v *T) error
}

func contestants[T any](info gocql.TypeInfo) []contestant[T] {
	var (
		buf    []byte
		buffer bytes.Buffer
	)
	ours := testrig.Must(codec.New[T](nil))
	goccyEncoder := goccy.NewEncoder(&buffer)
	goccyEncoder.SetEscapeHTML(false)
	cborMode := testrig.Must(cbor.EncOptions{Time: cbor.TimeUnix}.UserBufferEncMode())
	return []contestant[T]{{
		"lastgood",
		func(v *T) (_ []byte, err error) {
			buf, err = ours.AppendFrom(buf[:0], v)
			return buf, err
		},
		func(data []byte, v *T) error { return ours.DecodeInto(string(data), v) },
	}, {
		"goccy",
		func(v *T) ([]byte, error) {
			buffer.Reset()
			err := goccyEncoder.Encode(v)
			return buffer.Bytes(), err
		},
		func(data []byte, v *T) error { return goccy.Unmarshal(data, v) },
	}, {
		"sonic",
		func(v *T) ([]byte, error) {
			buf = buf[:0]
			err := sonicencoder.EncodeInto(&buf, v, 0)
			return buf, err
		},
		func(data []byte, v *T) error { return sonic.Unmarshal(data, v) },
	}, {
		"cbor",
		func(v *T) ([]byte, error) {
			buffer.Reset()
			err := cborMode.MarshalToBuffer(v, &buffer)
			return buffer.Bytes(), err
		},
		func(data []byte, v *T) error { return cbor.Unmarshal(data, v) },
	}, {
		"gocql",
		func(v *T) ([]byte, error) { return gocql.Marshal(info, v) },
		func(data []byte, v *T) error { return gocql.Unmarshal(info, data, v) },
	}}
}

func BenchmarkEncode(b *testing.B) {
	encode(b, "small", shapes.Small, offerType)
	encode(b, "1KB", shapes.Medium, accountType)
	encode(b, "1000items", shapes.Large, statementType)
}

func BenchmarkDecode(b *testing.B) {
	decode(b, "small", shapes.Small, offerType)
	decode(b, "1KB", shapes.Medium, accountType)
	decode(b, "1000items", shapes.Large, statementType)
}

func encode[T any](b *testing.B, size string, v T, info gocql.TypeInfo) {
	for _, c := range contestants[T](info) {
		b.Run(size+"/"+c.name, func(b *testing.B) {
			written := len(testrig.Must(c.encode(&v)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := c.encode(&v); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(written), "bytes")
		})
	}
}

func decode[T any](b *testing.B, size string, v T, info gocql.TypeInfo) {
	for _, c := range contestants[T](info) {
		b.Run(size+"/"+c.name, func(b *testing.B) {
			data := bytes.Clone(testrig.Must(c.encode(&v)))
			var out, zero T
			b.ReportAllocs()
			for b.Loop() {
				out = zero // a caller owns each answer, so none may reuse the last one's memory
				if err := c.decode(data, &out); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestEveryContestantKeepsTheWholeValue(t *testing.T) {
	keeps(t, shapes.Small, offerType)
	keeps(t, shapes.Medium, accountType)
	keeps(t, shapes.Large, statementType)
}

func keeps[T any](t *testing.T, want T, info gocql.TypeInfo) {
	for _, c := range contestants[T](info) {
		var got T
		if err := c.decode(testrig.Must(c.encode(&want)), &got); err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", c.name, diff)
		}
	}
}
