//go:build !race

package codec_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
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
	c, buf := testrig.Must(codec.New[answer](users)), make([]byte, 0, 4096)
	k := testrig.Must(codec.NewKey[answer](&codec.KeyOptions{Overrides: users.Overrides}))
	data := string(testrig.Must(c.Append(nil, v)))
	flat := testrig.Must(codec.New[registered](nil))
	flatData := string(testrig.Must(flat.Append(nil, registered{1, "a"})))
	for name, f := range map[string]func(){
		"value":  func() { testrig.Must(c.Append(buf, v)) },
		"key":    func() { testrig.Must(k.Append(buf, v)) },
		"cell":   func() { testrig.Must(codec.ParseCell(codec.Cell{Value: append(buf[2048:2048], data...)}.Append(buf))) },
		"decode": func() { testrig.Must(flat.Decode(flatData)) },
	} {
		if n := testing.AllocsPerRun(100, f); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}
