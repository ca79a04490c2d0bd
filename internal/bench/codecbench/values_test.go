package codecbench

import (
	"fmt"
	"time"

	"github.com/gocql/gocql"
)

type offer struct {
	ID     int64   `cql:"id"`
	Title  string  `cql:"title"`
	Rate   float64 `cql:"rate"`
	Months int32   `cql:"months"`
	Active bool    `cql:"active"`
}

type address struct {
	Street   string `cql:"street"`
	City     string `cql:"city"`
	Postcode string `cql:"postcode"`
	Country  string `cql:"country"`
}

type operation struct {
	ID       int64     `cql:"id"`
	At       time.Time `cql:"at"`
	Amount   int64     `cql:"amount"`
	Currency string    `cql:"currency"`
	Merchant string    `cql:"merchant"`
	Settled  bool      `cql:"settled"`
}

type account struct {
	ID      int64             `cql:"id"`
	Name    string            `cql:"name"`
	Email   string            `cql:"email"`
	Opened  time.Time         `cql:"opened"`
	Balance int64             `cql:"balance"`
	Rate    float64           `cql:"rate"`
	Tags    []string          `cql:"tags"`
	Address *address          `cql:"address"`
	Labels  map[string]string `cql:"labels"`
	Recent  []operation       `cql:"recent"`
}

type statement struct {
	Account    int64       `cql:"account"`
	Operations []operation `cql:"operations"`
}

// Times are whole seconds, which every contestant keeps in its fastest form.
var opened = time.Date(2024, 3, 9, 12, 30, 15, 0, time.UTC)

var (
	small  = offer{48213, "Fixed-rate deposit", 4.35, 12, true}
	medium = account{
		ID: 9007199254, Name: "Northern Lights Trading Company", Email: "accounts@northern-lights.example", Opened: opened,
		Balance: 1284550, Rate: 2.75, Tags: []string{"business", "premium", "verified", "multi-currency"},
		Address: &address{"221 Harbour Road, Floor 4", "Newcastle upon Tyne", "NE1 3DX", "GB"},
		Labels:  map[string]string{"segment": "small-business", "branch": "quayside", "risk": "low"},
		Recent:  operations(5),
	}
	large = statement{9007199254, operations(1000)}
)

func operations(n int) []operation {
	out := make([]operation, n)
	for i := range out {
		out[i] = operation{
			ID: 700000000 + int64(i), At: opened.Add(time.Duration(i) * 37 * time.Minute), Amount: int64(i*7919%200000 - 100000),
			Currency: "GBP", Merchant: fmt.Sprintf("Corner Shop number %d", i*31%977), Settled: i%7 != 0,
		}
	}
	return out
}

func native(t gocql.Type) gocql.NativeType { return gocql.NewNativeType(4, t, "") }

type fields = []gocql.UDTField

func udt(f fields) gocql.TypeInfo {
	return gocql.UDTTypeInfo{NativeType: native(gocql.TypeUDT), Elements: f}
}

func list(elem gocql.TypeInfo) gocql.TypeInfo {
	return gocql.CollectionType{NativeType: native(gocql.TypeList), Elem: elem}
}

var (
	bigint, text, double = native(gocql.TypeBigInt), native(gocql.TypeText), native(gocql.TypeDouble)
	boolean, timestamp   = native(gocql.TypeBoolean), native(gocql.TypeTimestamp)

	offerType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "title", Type: text},
		{Name: "rate", Type: double},
		{Name: "months", Type: native(gocql.TypeInt)},
		{Name: "active", Type: boolean},
	})
	addressType = udt(fields{
		{Name: "street", Type: text}, {Name: "city", Type: text}, {Name: "postcode", Type: text}, {Name: "country", Type: text},
	})
	operationType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "at", Type: timestamp},
		{Name: "amount", Type: bigint},
		{Name: "currency", Type: text},
		{Name: "merchant", Type: text},
		{Name: "settled", Type: boolean},
	})
	accountType = udt(fields{
		{Name: "id", Type: bigint},
		{Name: "name", Type: text},
		{Name: "email", Type: text},
		{Name: "opened", Type: timestamp},
		{Name: "balance", Type: bigint},
		{Name: "rate", Type: double},
		{Name: "tags", Type: list(text)},
		{Name: "address", Type: addressType},
		{Name: "labels", Type: gocql.CollectionType{NativeType: native(gocql.TypeMap), Key: text, Elem: text}},
		{Name: "recent", Type: list(operationType)},
	})
	statementType = udt(fields{{Name: "account", Type: bigint}, {Name: "operations", Type: list(operationType)}})
)
