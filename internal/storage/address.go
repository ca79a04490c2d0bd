package storage

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"
	"sync"

	"github.com/lastgood/lastgood/store"
)

// The bytes hashed here are part of the stored format: see docs/format.md.
const (
	keyFormat = 1

	hashShared   = 'S'
	hashPerUser  = 'P'
	hashVariant  = 'V'
	hashUser     = 'U'
	hashSecretID = 'F'

	userBuckets = 16
	stripes     = 4096
)

// ID is a hash cut to 16 bytes.
type ID [16]byte

func (id *ID) stripe() int { return int(binary.LittleEndian.Uint16(id[2:])) % stripes }

// Address says where one answer is kept.
type Address struct {
	id       ID // the variant if there are variants, or else the resource
	resource ID
	user     ID // zero in a shared table
}

// ID is the same for two addresses only if they are equal.
func (a *Address) ID() ID { return a.id }

// whole returns the address of the resource with all its variants.
func (a Address) whole() Address {
	a.id = a.resource
	return a
}

// key returns the store's key, with suffix added to the row.
func (a *Address) key(suffix ...byte) store.Key {
	b := make([]byte, 0, 3*len(a.id)+1+len(suffix))
	if a.user != (ID{}) {
		b = append(append(b, a.user[:]...), a.resource[0]%userBuckets)
	}
	split := max(len(b), len(a.resource))
	b = append(b, a.resource[:]...)
	if a.id != a.resource {
		b = append(b, a.id[:]...)
	}
	b = append(b, suffix...)
	return store.Key{Partition: b[:split:split], Row: b[split:]}
}

// prefixed returns the rows that start with prefix.
func prefixed(prefix []byte) store.Range {
	for i, b := range slices.Backward(prefix) {
		if b != 0xff {
			return store.Range{From: prefix, To: append(prefix[:i:i], b+1)}
		}
	}
	return store.Range{From: prefix}
}

// hasher is SHA-256, or its HMAC when there is a secret.
type hasher struct {
	macs        *sync.Pool
	fingerprint string
}

const noSecret = "none"

// MinSecretBytes is the length of the shortest secret.
const MinSecretBytes = 16

type mac struct {
	hash.Hash
	sum [sha256.Size]byte
}

func newHasher(secret []byte) hasher {
	if len(secret) == 0 {
		return hasher{fingerprint: noSecret}
	}
	secret = slices.Clone(secret)
	h := hasher{macs: &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, secret)} }}}
	id := h.sum([]byte{keyFormat, hashSecretID})
	h.fingerprint = hex.EncodeToString(id[:8])
	return h
}

func (h hasher) sum(b []byte) ID {
	if h.macs == nil {
		sum := sha256.Sum256(b)
		return ID(sum[:])
	}
	m := h.macs.Get().(*mac)
	m.Reset()
	m.Write(b)
	id := ID(m.Sum(m.sum[:0]))
	h.macs.Put(m)
	return id
}

// user leaves the table out, so that one erasure record covers every table.
func (h hasher) user(scratch []byte, user string) ID {
	return h.sum(append(append(scratch[:0], keyFormat, hashUser), user...))
}

func keyPrefix(table string, perUser bool) []byte {
	scope := byte(hashShared)
	if perUser {
		scope = hashPerUser
	}
	return append([]byte{keyFormat, scope, byte(len(table))}, table...)
}

// BeginKey starts the bytes of a key in scratch. The caller appends the
// arguments and passes the result to [Table.Locate].
func (t *Table) BeginKey(scratch []byte, user string) []byte {
	key := scratch[:0]
	key = append(key, t.keyPrefix...)
	if t.PerUser {
		key = binary.AppendUvarint(key, uint64(len(user)))
		key = append(key, user...)
	}
	return key
}

// NoVariant is the resourceEnd of a key that has no variant.
const NoVariant = -1

// Locate hashes key, whose variant starts at resourceEnd, into a. It overwrites key.
func (t *Table) Locate(key []byte, resourceEnd int, user string, a *Address) {
	h := t.v.hasher
	if resourceEnd == NoVariant {
		a.resource = h.sum(key)
		a.id = a.resource
	} else {
		a.resource = h.sum(key[:resourceEnd])
		head := append([]byte{keyFormat, hashVariant}, a.resource[:]...)
		a.id = h.sum(slices.Replace(key, 0, resourceEnd, head...))
	}
	if t.PerUser {
		a.user = h.user(key, user)
	}
}
