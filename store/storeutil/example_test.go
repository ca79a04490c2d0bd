package storeutil_test

import (
	"errors"
	"fmt"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// A store's Write checks each mutation, and applies those that pass.
func ExampleCheckMutation() {
	mutations := []store.Mutation{
		{Op: store.Delete, Table: "rates", Key: store.Key{Partition: []byte("EUR")}, Stamp: 1},
		{Op: store.Delete, Table: "rates", Stamp: 1},
	}
	errs := make([]error, len(mutations))
	for i := range mutations {
		errs[i] = storeutil.CheckMutation(&mutations[i])
	}
	fmt.Println(storeutil.Outcome(errs))
	// Output: [<nil> invalid request: the partition is empty]
}

// A store's Lock.Apply keeps the schema that Apply returns.
func ExampleApply() {
	rate := codec.UDT{Name: "rate_t", Fields: []codec.Field{{Name: "value", Type: "double"}}}
	schema, err := storeutil.Apply(codec.Schema{}, codec.Step{Kind: codec.CreateType, Type: rate})
	fmt.Println(schema.Types, err)

	_, err = storeutil.Apply(schema, codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: "fees", Cell: "fee_t"}})
	fmt.Println(errors.Is(err, store.ErrInvalid))
	// Output:
	// [{rate_t [{value double}]}] <nil>
	// true
}

func ExampleFlatKey() {
	low, high := storeutil.FlatRange(7, []byte("ann"), store.Range{})
	fmt.Printf("%x\n%x\n%x\n", low, storeutil.FlatKey(7, []byte("ann"), []byte("savings")), high)
	// Output:
	// 000000070003616e6e00
	// 000000070003616e6e00736176696e6773
	// 000000070003616e6e01
}
