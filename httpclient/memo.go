package httpclient

import (
	"hash/maphash"
	"sync"

	"github.com/lastgood/lastgood/httpclient/headers"
)

// memos remembers a little about the last answer to recently used keys, so that a healthy call can be judged without
// reading the store. Keys that share a slot push each other out, which costs only time.
type memos [8192]struct {
	mu sync.Mutex
	memo
}

// A memo describes the last whole response that was believed for a key.
type memo struct {
	key      uint64
	form     form
	steadier headers.Steadier
	doubt    *doubt // while it keeps getting false successes
}

var hashSeed = maphash.MakeSeed()

// update runs f on the key's memo, which is blank if the key was not remembered.
func (m *memos) update(key uint64, f func(*memo)) {
	slot := &m[key%uint64(len(m))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.key != key {
		slot.memo = memo{key: key}
	}
	f(&slot.memo)
}

func (m *memos) form(key uint64) form {
	slot := &m[key%uint64(len(m))]
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.key != key || key == 0 { // calls with no key have nothing in common
		return formUnknown
	}
	return slot.form
}
