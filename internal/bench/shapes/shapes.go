// Package shapes holds the values that the benchmarks save and serve.
package shapes

import (
	"fmt"
	"time"
)

// Offer is part of a bank's answers.
type Offer struct {
	ID     int64   `cql:"id"`
	Title  string  `cql:"title"`
	Rate   float64 `cql:"rate"`
	Months int32   `cql:"months"`
	Active bool    `cql:"active"`
}

// Address is part of a bank's answers.
type Address struct {
	Street   string `cql:"street"`
	City     string `cql:"city"`
	Postcode string `cql:"postcode"`
	Country  string `cql:"country"`
}

// Operation is part of a bank's answers.
type Operation struct {
	ID       int64     `cql:"id"`
	At       time.Time `cql:"at"`
	Amount   int64     `cql:"amount"`
	Currency string    `cql:"currency"`
	Merchant string    `cql:"merchant"`
	Settled  bool      `cql:"settled"`
}

// Account is part of a bank's answers.
type Account struct {
	ID      int64             `cql:"id"`
	Name    string            `cql:"name"`
	Email   string            `cql:"email"`
	Opened  time.Time         `cql:"opened"`
	Balance int64             `cql:"balance"`
	Rate    float64           `cql:"rate"`
	Tags    []string          `cql:"tags"`
	Address *Address          `cql:"address"`
	Labels  map[string]string `cql:"labels"`
	Recent  []Operation       `cql:"recent"`
}

// Statement is part of a bank's answers.
type Statement struct {
	Account    int64       `cql:"account"`
	Operations []Operation `cql:"operations"`
}

// Times are whole seconds, which every contestant keeps in its fastest form.
var opened = time.Date(2024, 3, 9, 12, 30, 15, 0, time.UTC)

// About 60 bytes, 1 KB and 100 KB as JSON.
var (
	Small  = Offer{48213, "Fixed-rate deposit", 4.35, 12, true}
	Medium = Account{
		ID: 9007199254, Name: "Northern Lights Trading Company", Email: "accounts@northern-lights.example", Opened: opened,
		Balance: 1284550, Rate: 2.75, Tags: []string{"business", "premium", "verified", "multi-currency"},
		Address: &Address{"221 Harbour Road, Floor 4", "Newcastle upon Tyne", "NE1 3DX", "GB"},
		Labels:  map[string]string{"segment": "small-business", "branch": "quayside", "risk": "low"},
		Recent:  operations(5),
	}
	Large = Statement{9007199254, operations(1000)}
)

func operations(n int) []Operation {
	out := make([]Operation, n)
	for i := range out {
		out[i] = Operation{
			ID: 700000000 + int64(i), At: opened.Add(time.Duration(i) * 37 * time.Minute), Amount: int64(i*7919%200000 - 100000),
			Currency: "GBP", Merchant: fmt.Sprintf("Corner Shop number %d", i*31%977), Settled: i%7 != 0,
		}
	}
	return out
}
