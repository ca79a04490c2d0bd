package cell

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/lastgood/lastgood/store"
)

const (
	// UserPartitions is how many partitions of a table hold one user's answers.
	UserPartitions = 16
	// Shards is how many parts a table's partitions are divided into.
	Shards = 64
)

// ID is a hash cut to 16 bytes.
type ID [16]byte

// MarshalText keeps the catalogue readable.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText is the inverse of MarshalText.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return errors.New("a hash has the wrong length")
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// An Address says where one answer is kept, or what one delete covers.
type Address struct {
	id       ID // the variant if there are variants, or else the resource
	resource ID
	user     ID // zero in a shared table
}

// ID is the same for two addresses only if they are equal.
func (a *Address) ID() ID { return a.id }

// IsVariant reports whether a is one of several answers for its resource.
func (a *Address) IsVariant() bool { return a.id != a.resource }

// HasUser reports whether a is in a per-user table.
func (a *Address) HasUser() bool { return a.user != ID{} }

// Resource returns the address of a's resource, with all its variants.
func (a *Address) Resource() Address { return Address{a.resource, a.resource, a.user} }

// UserPartition returns the address of the partition that holds a, which has a user.
func (a *Address) UserPartition() Address { return userPartition(a.user, a.bucket()) }

// PartitionsOf returns the addresses of the partitions that hold a user's answers.
func PartitionsOf(user ID) []Address {
	partitions := make([]Address, UserPartitions)
	for bucket := range partitions {
		partitions[bucket] = userPartition(user, byte(bucket))
	}
	return partitions
}

func userPartition(user ID, bucket byte) Address {
	a := Address{id: user, resource: ID{bucket}, user: user}
	a.id[4] ^= bucket
	return a
}

// ShardAddress returns the address of a whole shard. Its ID is zero.
func ShardAddress(shard int) Address { return Address{resource: ID{byte(shard * (256 / Shards))}} }

func (a *Address) bucket() byte { return a.resource[0] % UserPartitions }

// Shard returns the part of its table that a is in. All of a partition is in one
// shard, and a shard's partitions lie close together in a store that sorts them.
func (a *Address) Shard() int {
	if !a.HasUser() {
		return int(a.resource[0]) / (256 / Shards)
	}
	return (int(a.user[0])/(256/Shards) + int(a.bucket())*(Shards/UserPartitions)) % Shards
}

// Stripe is the same for all of a partition, so one stamp orders a delete of it.
func (a *Address) Stripe() int {
	if !a.HasUser() {
		return int(binary.LittleEndian.Uint16(a.resource[2:])) % Stripes
	}
	return (int(binary.LittleEndian.Uint16(a.user[2:])) + int(a.bucket())*(Stripes/UserPartitions)) % Stripes
}

// Key returns the store's key, with suffix added to the row.
func (a *Address) Key(suffix ...byte) store.Key {
	b := make([]byte, 0, 3*len(a.id)+1+len(suffix))
	if a.HasUser() {
		b = append(append(b, a.user[:]...), a.bucket())
	}
	split := max(len(b), len(a.resource))
	b = append(b, a.resource[:]...)
	if a.IsVariant() {
		b = append(b, a.id[:]...)
	}
	b = append(b, suffix...)
	return store.Key{Partition: b[:split:split], Row: b[split:]}
}

// Prefixed returns the rows that start with prefix.
func Prefixed(prefix []byte) store.Range {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			return store.Range{From: prefix, To: append(prefix[:i:i], b+1)}
		}
	}
	return store.Range{From: prefix}
}
