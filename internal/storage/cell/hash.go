package cell

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"slices"
	"sync"
)

// Everything that is hashed starts with keyFormat and one of the letters.
const (
	keyFormat = 1

	hashShared   = 'S'
	hashPerUser  = 'P'
	hashVariant  = 'V'
	hashUser     = 'U'
	hashSecretID = 'F'
)

const (
	// NoSecret is the fingerprint of a [Hasher] that has no secret.
	NoSecret = "none"
	// NoVariant is the resourceEnd of a key that has no variant.
	NoVariant = -1
)

// A Hasher is SHA-256, or its HMAC when there is a secret.
type Hasher struct {
	// Fingerprint tells secrets apart, and does not give them away.
	Fingerprint string
	macs        *sync.Pool
}

type mac struct {
	hash.Hash
	sum [sha256.Size]byte
}

// NewHasher copies secret, which may be empty.
func NewHasher(secret []byte) Hasher {
	if len(secret) == 0 {
		return Hasher{Fingerprint: NoSecret}
	}
	secret = slices.Clone(secret)
	h := Hasher{macs: &sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, secret)} }}}
	id := h.sum([]byte{keyFormat, hashSecretID})
	h.Fingerprint = hex.EncodeToString(id[:8])
	return h
}

func (h *Hasher) sum(b []byte) ID {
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

// User hashes a user, in scratch. It leaves the table out, so that one erasure
// record covers every table.
func (h *Hasher) User(scratch []byte, user string) ID {
	return h.sum(append(append(scratch[:0], keyFormat, hashUser), user...))
}

// appendPart appends part behind its length, so that no two lists of parts have the same bytes.
func appendPart[T string | []byte](dst []byte, part T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(part))), part...)
}

// A Locator turns the keys of one table into addresses.
type Locator struct {
	hasher  Hasher
	prefix  []byte
	perUser bool
}

// NewLocator returns the locator of a table, whose name is shorter than 128 bytes.
func NewLocator(h Hasher, table string, perUser bool) Locator {
	scope := byte(hashShared)
	if perUser {
		scope = hashPerUser
	}
	return Locator{h, appendPart([]byte{keyFormat, scope}, table), perUser}
}

// BeginKey starts the bytes of a key in scratch. The caller appends the
// arguments and passes the result to [Locator.Locate].
func (l *Locator) BeginKey(scratch []byte, user string) []byte {
	key := scratch[:0]
	key = append(key, l.prefix...)
	if l.perUser {
		key = appendPart(key, user)
	}
	return key
}

// Locate hashes key, whose variant starts at resourceEnd, into a. It overwrites key.
func (l *Locator) Locate(key []byte, resourceEnd int, user string, a *Address) {
	h := &l.hasher
	if resourceEnd == NoVariant {
		a.resource = h.sum(key)
		a.id = a.resource
	} else {
		a.resource = h.sum(key[:resourceEnd])
		head := append([]byte{keyFormat, hashVariant}, a.resource[:]...)
		a.id = h.sum(slices.Replace(key, 0, resourceEnd, head...))
	}
	if l.perUser {
		a.user = h.User(key, user)
	}
}
