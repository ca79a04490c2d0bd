package httpclient

import (
	"bytes"
	"hash/maphash"
	"sync"
	"time"
)

// memos remembers a little about the last answer to recently used keys, so that a healthy call can be judged without
// reading the store. Keys that share a slot push each other out, which costs only time.
type memos [8192]struct {
	mu sync.Mutex
	memo
}

// A memo describes the last whole response that was believed for a key.
type memo struct {
	key       uint64
	form      form
	headerSum uint64
	churn     *churn // while its headers keep changing
	doubt     *doubt // while it keeps getting false successes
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
	if slot.key != key {
		return formUnknown
	}
	return slot.form
}

// churn follows the headers that change with every response to a key while its body stays the same, such as a
// timestamp. Storing each new value would turn every unchanged answer into a write.
type churn struct {
	lines   []lineChurn
	bodySum uint64
	kept    string // the header that is stored in place of newer ones
	keptAt  time.Time
}

type lineChurn struct {
	nameSum, sum uint64
	changes      int // in a row
}

const (
	// A header is noise once it has changed this many times in a row.
	noisyChanges = 3
	// Its stored value is renewed this often, which is as often as the engine writes an unchanged answer.
	noiseLife      = time.Minute
	maxNoisyHeader = 8 << 10
)

// steadyHeader returns the header to store with body: an earlier one if the two differ only in noise.
func (m *memo) steadyHeader(header, body []byte, rules *headerRules) string {
	before := m.headerSum
	m.headerSum = maphash.Bytes(hashSeed, header)
	if before == 0 || before == m.headerSum || len(header) > maxNoisyHeader {
		m.churn = nil
		return borrow(header)
	}
	if m.churn == nil {
		m.churn = new(churn)
	}
	c := m.churn
	if !c.onlyNoiseChanged(header, rules) {
		c.kept = ""
		return borrow(header)
	}
	if bodySum := maphash.Bytes(hashSeed, body); c.kept == "" || bodySum != c.bodySum || time.Since(c.keptAt) > noiseLife {
		c.kept, c.keptAt, c.bodySum = string(header), time.Now(), bodySum
	}
	return c.kept
}

// onlyNoiseChanged compares header with the last one, line by line, and remembers it.
func (c *churn) onlyNoiseChanged(header []byte, rules *headerRules) bool {
	count := bytes.Count(header, []byte("\n"))
	onlyNoise := count == len(c.lines)
	if !onlyNoise {
		c.lines = make([]lineChurn, count)
	}
	i := 0
	for text := range bytes.Lines(header) {
		line := &c.lines[i]
		i++
		sum := maphash.Bytes(hashSeed, text)
		if sum == line.sum {
			line.changes = 0
			continue
		}
		name, _, _ := bytes.Cut(text, []byte(":"))
		if nameSum := maphash.Bytes(hashSeed, name); nameSum != line.nameSum {
			line.nameSum, line.changes = nameSum, 0
		}
		line.sum = sum
		line.changes++
		onlyNoise = onlyNoise && line.changes >= noisyChanges && !rules.of(borrow(name)).state
	}
	return onlyNoise
}
