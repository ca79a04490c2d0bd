package cell

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store"
)

// A sealed value is a salt and then the AES-256-GCM ciphertext. Each cell has a
// key of its own, derived from the salt, because one GCM key is safe for only
// 2^32 random nonces, which a busy fleet writes in days.
const saltBytes = 24

var errSealed = errors.New("it is encrypted with a key that is not in Options.EncryptionKeys, or was moved from another row")

// A Keyring seals with its first key and opens with any.
type Keyring [][]byte

// NewKeyring copies keys. With none, it seals nothing.
func NewKeyring(keys [][]byte) Keyring {
	ring := make(Keyring, len(keys))
	for i, key := range keys {
		ring[i] = slices.Clone(key)
	}
	return ring
}

func cellCipher(key, salt []byte) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key, salt, "lastgood cell 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// placeOf is what a sealed value is bound to, so that it cannot be passed off
// as another key's, another layout's or a younger one.
func placeOf(table string, key store.Key, cell codec.Cell) []byte {
	var b []byte
	for _, part := range [][]byte{[]byte(table), key.Partition, key.Row} {
		b = appendPart(b, part)
	}
	b = binary.BigEndian.AppendUint64(b, uint64(cell.Layout))
	return binary.BigEndian.AppendUint64(b, uint64(cell.Time))
}

// Seal encrypts the value of the cell at key.
func (r Keyring) Seal(table string, key store.Key, cell codec.Cell) (codec.Cell, error) {
	if len(r) == 0 {
		return cell, nil
	}
	salt := make([]byte, saltBytes)
	_, _ = rand.Read(salt) // documented never to fail
	aead, err := cellCipher(r[0], salt)
	if err != nil {
		return codec.Cell{}, err
	}
	sealed := aead.Seal(salt, make([]byte, aead.NonceSize()), cell.Value, placeOf(table, key, cell))
	return codec.Cell{Layout: cell.Layout, Time: cell.Time, Sealed: sealed}, nil
}

// Open returns the cell's value. Plain cells pass, so that encryption can be
// switched on without losing the cache.
func (r Keyring) Open(table string, key store.Key, cell codec.Cell) ([]byte, error) {
	if len(cell.Sealed) == 0 {
		return cell.Value, nil
	}
	if len(cell.Sealed) < saltBytes {
		return nil, errSealed
	}
	for _, k := range r {
		aead, err := cellCipher(k, cell.Sealed[:saltBytes])
		if err != nil {
			return nil, err
		}
		value, err := aead.Open(nil, make([]byte, aead.NonceSize()), cell.Sealed[saltBytes:], placeOf(table, key, cell))
		if err == nil {
			return value, nil
		}
	}
	return nil, errSealed
}
