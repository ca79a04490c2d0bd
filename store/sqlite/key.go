package sqlite

import (
	"encoding/binary"

	"github.com/lastgood/lastgood/store"
)

// A stored key is the table's id, the partition's length, the partition, a zero
// and the row. Rows of one partition are thus adjacent and in order, and all
// sort before the same prefix with a one in place of the zero.
const keyOverhead = 4 + 2 + 1

func storedKey(table uint32, partition, row []byte) []byte {
	key := make([]byte, 0, keyOverhead+len(partition)+len(row))
	key = binary.BigEndian.AppendUint32(key, table)
	key = binary.BigEndian.AppendUint16(key, uint16(len(partition)))
	key = append(append(key, partition...), 0)
	return append(key, row...)
}

// storedRange returns the half-open range of stored keys that holds the rows.
func storedRange(table uint32, partition []byte, rows store.Range) (low, high []byte) {
	high = storedKey(table, partition, rows.To)
	if len(rows.To) == 0 {
		high[len(high)-1] = 1
	}
	return storedKey(table, partition, rows.From), high
}
