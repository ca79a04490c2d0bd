package codec

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Cell is the envelope in which one answer is stored. One of Value and Sealed is set.
type Cell struct {
	Layout LayoutID // the writer's, from its [Binding]
	Time   int64    // of the answer, in microseconds since 1970
	Value  []byte   // from [Binding.Convert]
	Sealed []byte   // the same, encrypted
}

// envelope is the start of every table's cell type. The value comes after it.
var envelope = []Field{{"layout", "bigint"}, {"answered_us", "bigint"}, {"checksum", "int"}, {"sealed", "blob"}}

// Where the fields of a cell lie, each behind its length.
const (
	timeAt     = 12
	checksumAt = 24
	sealedAt   = 32
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(cell []byte, place [][]byte) uint32 {
	sum := crc32.Update(crc32.Checksum(cell[:checksumAt+4], castagnoli), castagnoli, cell[sealedAt:])
	for _, part := range place {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// Append appends the cell as a value of its table's cell type. The checksum
// also covers place, which is the partition and the row: one wrong bit in a
// store's index would otherwise give out another key's answer.
func (c Cell) Append(dst []byte, place ...[]byte) []byte {
	start := len(dst)
	dst = appendInt(appendBigint(appendBigint(dst, uint64(c.Layout)), uint64(c.Time)), 0)
	if len(c.Sealed) > 0 {
		dst = appendSized(dst, view(c.Sealed))
	} else {
		dst = append(append32(dst, null), c.Value...)
	}
	binary.BigEndian.PutUint32(dst[start+checksumAt+4:], checksum(dst[start:], place))
	return dst
}

var errCell = errors.New("codec: the stored cell is damaged or in the wrong row: its checksum or its envelope is wrong")

// ParseCell checks and opens a cell that was found at place. Value and Sealed
// share memory with data.
func ParseCell(data []byte, place ...[]byte) (Cell, error) {
	s := view(data)
	if len(s) < sealedAt+4 || be32(s) != 8 || be32(s[timeAt:]) != 8 || be32(s[checksumAt:]) != 4 ||
		be32(s[checksumAt+4:]) != checksum(data, place) {
		return Cell{}, errCell
	}
	c := Cell{Layout: LayoutID(be64(s[4:])), Time: int64(be64(s[timeAt+4:]))}
	switch size, rest := be32(s[sealedAt:]), data[sealedAt+4:]; {
	case size == null:
		c.Value = rest
	case size > 0 && uint64(size) == uint64(len(rest)):
		c.Sealed = rest
	default:
		return Cell{}, errCell
	}
	return c, nil
}
