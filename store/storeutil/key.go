package storeutil

import (
	"encoding/binary"

	"github.com/lastgood/lastgood/store"
)

const flatKeyOverhead = 4 + 2 + 1

// FlatKey joins a table's number, a partition and a row into one key, for a
// database that is a single ordered map. The rows of a partition stay adjacent and
// in order. The partition must have passed [CheckKeys].
//
// The key is the table in 4 bytes, the partition's length in 2 (both big-endian),
// the partition, a zero and the row. Stores keep these bytes, so they never change.
func FlatKey(table uint32, partition, row []byte) []byte {
	key := make([]byte, 0, flatKeyOverhead+len(partition)+len(row))
	key = binary.BigEndian.AppendUint32(key, table)
	key = binary.BigEndian.AppendUint16(key, uint16(len(partition)))
	key = append(append(key, partition...), 0)
	return append(key, row...)
}

// FlatRange returns the keys of [FlatKey] that hold some rows of a partition:
// from low up to, but not including, high.
func FlatRange(table uint32, partition []byte, rows store.Range) (low, high []byte) {
	high = FlatKey(table, partition, rows.To)
	if len(rows.To) == 0 {
		high[len(high)-1] = 1 // sorts after the zero that comes before every row
	}
	return FlatKey(table, partition, rows.From), high
}

// SplitFlatKey undoes [FlatKey], or reports that flat is not one of its keys.
// The result shares memory with flat.
func SplitFlatKey(flat []byte) (table uint32, key store.Key, ok bool) {
	if len(flat) < flatKeyOverhead {
		return 0, store.Key{}, false
	}
	end := 6 + int(binary.BigEndian.Uint16(flat[4:]))
	if end >= len(flat) {
		return 0, store.Key{}, false
	}
	return binary.BigEndian.Uint32(flat), store.Key{Partition: flat[6:end:end], Row: flat[end+1:]}, true
}
