package headers

import (
	"bytes"
	"hash/maphash"
	"time"
)

// A Steadier follows the answers to one key, so that a header that changes with each of them does not make each a
// write. The zero value is ready to use. It is not safe for concurrent use.
type Steadier struct {
	headerSum uint64
	churn     *churn // while the header keeps changing
}

var hashSeed = maphash.MakeSeed()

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

// Steady is given each answer's stored header, as "name:value\n" lines, and its body. If the header differs from an
// earlier one only in noise, it returns that one, to be stored in its place. It keeps neither argument.
func (s *Steadier) Steady(header, body []byte, rules *Rules) (earlier string, ok bool) {
	before := s.headerSum
	s.headerSum = maphash.Bytes(hashSeed, header)
	if before == 0 || before == s.headerSum || len(header) > maxNoisyHeader {
		s.churn = nil
		return "", false
	}
	if s.churn == nil {
		s.churn = new(churn)
	}
	c := s.churn
	if !c.onlyNoiseChanged(header, rules) {
		c.kept = ""
		return "", false
	}
	bodySum := maphash.Bytes(hashSeed, body)
	if c.kept == "" || bodySum != c.bodySum || time.Since(c.keptAt) > noiseLife {
		c.kept, c.keptAt, c.bodySum = string(header), time.Now(), bodySum
	}
	return c.kept, true
}

// onlyNoiseChanged compares header with the last one, line by line, and remembers it.
func (c *churn) onlyNoiseChanged(header []byte, rules *Rules) bool {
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
			// The value at which a noisy header comes to rest must be stored.
			onlyNoise = onlyNoise && line.changes < noisyChanges
			line.changes = 0
			continue
		}
		name, _, _ := bytes.Cut(text, []byte(":"))
		if nameSum := maphash.Bytes(hashSeed, name); nameSum != line.nameSum {
			line.nameSum, line.changes = nameSum, 0
		}
		line.sum = sum
		line.changes++
		onlyNoise = onlyNoise && line.changes >= noisyChanges && !rules.Of(string(name)).state
	}
	return onlyNoise
}
