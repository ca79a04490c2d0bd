package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// A Record is a synthetic answer: an account with its latest operations.
type Record struct {
	Account    string      `json:"account"`
	Balance    int64       `json:"balance"`
	Currency   string      `json:"currency"`
	Active     bool        `json:"active"`
	Operations []Operation `json:"operations,omitempty"`
}

// An Operation mixes what compresses well with what does not.
type Operation struct {
	ID          string    `json:"id"`
	At          time.Time `json:"at"`
	Amount      int64     `json:"amount"`
	Category    string    `json:"category"`
	Description string    `json:"description"`
	Settled     bool      `json:"settled"`
}

// Operations in a record whose JSON is about 80 B, 1 KB and 90 KB.
const (
	small  = 0
	medium = 5
	large  = 490
)

var words = strings.Fields(`card payment transfer salary rent grocery market pharmacy airline hotel coffee station online store
	monthly refund insurance city transport parking mobile energy water cinema books garden bakery school clinic invoice north central`)

func keyOf(id int) string { return fmt.Sprintf("acct-%010d", id) }

// newRecord is the same for the same arguments.
func newRecord(id, operations int) Record {
	random := rand.New(rand.NewPCG(uint64(id), uint64(operations)))
	word := func() string { return words[random.IntN(len(words))] }
	r := Record{
		Account:  fmt.Sprintf("%018d", random.Int64N(1e18)),
		Balance:  random.Int64N(1e8),
		Currency: []string{"EUR", "USD", "GBP"}[random.IntN(3)],
		Active:   random.IntN(10) > 0,
	}
	at := time.Unix(1_750_000_000+random.Int64N(3e7), 0).UTC()
	for range operations {
		at = at.Add(time.Duration(random.Int64N(86_400_000)) * time.Millisecond)
		r.Operations = append(r.Operations, Operation{
			ID:          fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()),
			At:          at,
			Amount:      random.Int64N(200_000) - 100_000,
			Category:    word(),
			Description: strings.Join([]string{word(), word(), word(), word(), word()}, " "),
			Settled:     random.IntN(5) > 0,
		})
	}
	return r
}
