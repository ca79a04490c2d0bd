//go:build !race

package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/lastgood/lastgood/codec"
)

// The race detector empties pools at random, so this is not built with it.
func TestEncodingIntoAReusedBufferAllocatesNothing(t *testing.T) {
	type answer struct {
		Account account
		Users   []user
		Labels  map[string]string
		Index   map[point]map[string]struct{}
		Doc     any
		At      time.Time
		Card    *card
	}
	v := answer{
		account{Tags: []string{"a"}, Financial: &financialData{Balance: big.NewInt(-5)}},
		[]user{registered{1, "a"}, &moderator{}},
		map[string]string{"a": "b", "c": "d"},
		map[point]map[string]struct{}{{1, 2}: {"a": {}, "b": {}}, {}: nil},
		map[string]any{"a": []any{1.5, "x"}},
		time.Now(), &card{},
	}
	c, buf := must(codec.New[answer](users)), make([]byte, 0, 4096)
	k := must(codec.NewKey[answer](&codec.KeyOptions{Overrides: users.Overrides}))
	data := string(must(c.Append(nil, v)))
	flat := must(codec.New[registered](nil))
	flatData := string(must(flat.Append(nil, registered{1, "a"})))
	for name, f := range map[string]func(){
		"value":  func() { must(c.Append(buf, v)) },
		"key":    func() { must(k.Append(buf, v)) },
		"cell":   func() { must(codec.ParseCell(codec.Cell{Value: append(buf[2048:2048], data...)}.Append(buf))) },
		"decode": func() { must(flat.Decode(flatData)) },
	} {
		if n := testing.AllocsPerRun(100, f); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}
