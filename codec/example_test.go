package codec_test

import (
	"fmt"
	"log"
	"time"

	"github.com/lastgood/lastgood/codec"
)

type Account struct {
	ID      int64
	Holder  string    `lastgood:"owner"`
	Opened  time.Time `lastgood:",date"`
	Notes   []string  `lastgood:",optional"`
	Session string    `lastgood:"-"`
}

type (
	Payment  interface{ Amount() int64 }
	Card     struct{ Number, CVV string }
	Transfer struct{ IBAN string }
	Order    struct{ Payments []Payment }
)

func (Card) Amount() int64      { return 1 }
func (*Transfer) Amount() int64 { return 2 }

func ExampleOptions() {
	options := &codec.Options{Overrides: []codec.Override{
		codec.Variant[Payment, Card]("card"),
		codec.Variant[Payment, *Transfer]("transfer"),
		codec.Skip[Card]("CVV"),
	}}

	c, err := codec.New[Order](options)
	if err != nil {
		log.Fatal(err)
	}
	data, err := c.Append(nil, Order{[]Payment{Card{"4111", "123"}}})
	if err != nil {
		log.Fatal(err)
	}
	order, err := c.Decode(string(data))
	fmt.Printf("%+v %v\n", order, err)
	// Output: {Payments:[{Number:4111 CVV:}]} <nil>
}

func ExampleKeyOptions() {
	type Query struct{ Account, RequestID string }

	options := &codec.KeyOptions{Overrides: []codec.Override{codec.Skip[Query]("RequestID")}}

	k, err := codec.NewKey[Query](options)
	if err != nil {
		log.Fatal(err)
	}
	key, err := k.Append(nil, Query{"ann", "f81d4fae"})
	fmt.Printf("%q %v\n", key, err)
	// Output: "{\aaccounts\x03ann\x00" <nil>
}

func ExampleNewPlan() {
	key, err := codec.NewKey[int64](nil)
	if err != nil {
		log.Fatal(err)
	}
	value, err := codec.New[Account](nil)
	if err != nil {
		log.Fatal(err)
	}
	plan := codec.NewPlan(codec.Catalog{}, []codec.Method{{Table: "get_account", Key: key.Layout(), Value: value.Layout()}})
	fmt.Println(plan.Steps[0].CQL("bank"))
	// Output:
	// CREATE TYPE IF NOT EXISTS "bank"."account_t" (
	//   "id" bigint,
	//   "owner" text,
	//   "opened" date,
	//   "notes" frozen<list<text>>
	// )
}
