package codec

import (
	"encoding"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"net/netip"
	"reflect"
	"slices"
	"time"
)

// decimal is the shape of shopspring's type, which is recognised without importing it.
type decimal interface {
	Coefficient() *big.Int
	Exponent() int32
	encoding.TextUnmarshaler
}

func isDecimal(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() != 2 || t.Field(0).Type != reflect.TypeFor[*big.Int]() ||
		t.Field(1).Type.Kind() != reflect.Int32 {
		return false
	}
	// A type that is defined as a decimal has its fields, and none of its methods.
	return has[decimal](t) || t.Field(0).PkgPath == "github.com/shopspring/decimal"
}

// decimalParts returns the two fields that isDecimal checked. Going by them, and
// not through text, takes linear time and no memory.
func (n *node) decimalParts(p addr) (coefficient **big.Int, exponent *int32) {
	return as[*big.Int](p), as[int32](add(p, n.size-reflect.TypeFor[uintptr]().Size()))
}

// encodeScalar appends the rarer scalars, without a length.
func (n *node) encodeScalar(dst []byte, p addr) ([]byte, *ValueError) {
	switch n.op {
	case opUint64:
		return appendUnsigned(dst, n.unsigned(p)), nil
	case opComplex64:
		return appendInt(appendInt(dst, *as[uint32](p)), *as[uint32](add(p, 4))), nil
	case opComplex128:
		return appendBigint(appendBigint(dst, *as[uint64](p)), *as[uint64](add(p, 8))), nil
	case opBigInt:
		return appendVarint(dst, as[big.Int](p)), nil
	case opDecimal:
		coefficient, exponent := n.decimalParts(p)
		if *exponent == math.MinInt32 {
			return nil, &ValueError{Problem: "the exponent is out of range for a CQL decimal", remedy: Binary}
		}
		dst = append32(dst, uint32(-*exponent))
		if *coefficient == nil {
			return append(dst, 0), nil
		}
		return appendVarint(dst, *coefficient), nil
	case opTimestamp:
		ms, err := unixMilli(as[time.Time](p))
		return binary.BigEndian.AppendUint64(dst, uint64(ms)), err
	case opDate:
		return appendDate(dst, as[time.Time](p))
	case opIP:
		ip := *as[[]byte](p)
		if !isInet(len(ip)) {
			return nil, &ValueError{Problem: "the IP address is neither 4 nor 16 bytes long"}
		}
		return append(dst, ip...), nil
	default:
		ip := as[netip.Addr](p)
		if ip.Zone() != "" {
			return nil, &ValueError{Problem: "the IP address has a zone, which CQL inet cannot hold", remedy: Text}
		}
		dst, _ = ip.AppendBinary(dst) // it cannot fail
		return dst, nil
	}
}

func isInet(size int) bool { return size == 0 || size == 4 || size == 16 }

func (n *node) unsigned(p addr) uint64 {
	if n.narrow() {
		return uint64(*as[uint32](p))
	}
	return *as[uint64](p)
}

// appendUnsigned appends a CQL varint: two's complement, in the fewest bytes.
func appendUnsigned(dst []byte, v uint64) []byte {
	for i := bits.Len64(v) / 8; i >= 0; i-- {
		dst = append(dst, byte(v>>(8*i)))
	}
	return dst
}

func appendVarint(dst []byte, v *big.Int) []byte {
	start, size := len(dst), v.BitLen()/8+1
	dst = slices.Grow(dst, size)[:start+size]
	digits := v.FillBytes(dst[start:])
	if v.Sign() < 0 {
		negate(digits)
		if size > 1 && digits[0] == 0xff && digits[1] >= 0x80 { // as for -128
			dst = slices.Delete(dst, start, start+1)
		}
	}
	return dst
}

func negate(digits []byte) {
	carry := true
	for i := len(digits) - 1; i >= 0; i-- {
		if digits[i] = ^digits[i]; carry {
			digits[i]++
			carry = digits[i] == 0
		}
	}
}

func parseVarint(data string) *big.Int {
	v, digits := new(big.Int), []byte(data)
	switch {
	case data == "\x00":
		return v
	case digits[0] < 0x80:
		return v.SetBytes(digits)
	}
	negate(digits)
	return v.Neg(v.SetBytes(digits))
}

func (n *node) decodeScalar(data string, p addr) *ValueError {
	switch size := len(data); {
	case n.op == opBool && size == 1 && data[0] <= 1, n.op == opInt8 && size == 1:
		*as[byte](p) = data[0]
	case n.op == opUint8 && size == 2 && data[0] == 0:
		*as[byte](p) = data[1]
	case n.op == opInt16 && size == 2:
		*as[uint16](p) = be16(data)
	case n.op == opUint16 && size == 4 && be16(data) == 0:
		*as[uint16](p) = be16(data[2:])
	case n.op == opUint32 && size == 8 && be32(data) == 0:
		*as[uint32](p) = be32(data[4:])
	case n.op == opUint64 && size > 0 && data[0] < 0x80 && (size < 9 || size == 9 && data[0] == 0):
		var v uint64
		for i := range size {
			v = v<<8 | uint64(data[i])
		}
		if !n.narrow() {
			*as[uint64](p) = v
		} else if *as[uint32](p) = uint32(v); v > math.MaxUint32 {
			return overflow()
		}
	case n.op == opComplex64 && size == 16 && be32(data) == 4 && be32(data[8:]) == 4:
		*as[[2]uint32](p) = [2]uint32{be32(data[4:]), be32(data[12:])}
	case n.op == opComplex128 && size == 24 && be32(data) == 8 && be32(data[12:]) == 8:
		*as[[2]uint64](p) = [2]uint64{be64(data[4:]), be64(data[16:])}
	case n.op == opByteArray, n.op == opUUID:
		if size != int(n.size) {
			return overflow()
		}
		copy(bytesAt(p, n.size), data)
	case n.op == opBigInt && size > 0:
		*as[big.Int](p) = *parseVarint(data)
	case n.op == opDecimal && size > 4:
		coefficient, exponent := n.decimalParts(p)
		*coefficient, *exponent = parseVarint(data[4:]), -int32(be32(data))
	case n.op == opTimestamp && size == 8:
		*as[time.Time](p) = time.UnixMilli(int64(be64(data))).UTC()
	case n.op == opDate && size == 4:
		*as[time.Time](p) = time.Unix((int64(be32(data))-epochDay)*secondsPerDay, 0).UTC()
	case n.op == opIP && isInet(size):
		*as[[]byte](p) = []byte(data)
	case n.op == opAddr && isInet(size):
		*as[netip.Addr](p), _ = netip.AddrFromSlice([]byte(data)) // no bytes are the zero Addr
	default:
		return damaged()
	}
	return nil
}
