package httpclient

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// shapeOf hashes an exchange so that those which differ only in an id come out the same. An id is a word of the URL that
// has a digit and is more than one character, so that a switch such as stream=1 still counts.
func shapeOf(asked *request, contentType string) uint64 {
	var h maphash.Hash
	h.SetSeed(hashSeed)
	isSeparator := func(r rune) bool { return r == '/' || r == '&' || r == '=' }
	for _, part := range [...]string{asked.url.Path, asked.url.RawQuery} {
		for word := range strings.FieldsFuncSeq(part, isSeparator) {
			if len(word) == 1 || !strings.ContainsAny(word, "0123456789") {
				h.WriteString(word)
			}
			h.WriteByte('/')
		}
	}
	h.WriteString(asked.url.Host)
	h.WriteString(contentType)
	h.Write(asked.body)
	return h.Sum64()
}

// shapeSet holds some of the shapes that were added to it. Those that share a slot push each other out.
type shapeSet [512]atomic.Uint64

func (s *shapeSet) add(shape uint64)      { s[shape%uint64(len(s))].Store(shape) }
func (s *shapeSet) has(shape uint64) bool { return s[shape%uint64(len(s))].Load() == shape }
