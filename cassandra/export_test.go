package cassandra_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

func TestAnExportPassesMoreTombstonesThanOnePageMay(t *testing.T) {
	const table, partitions, live = "graveyard", 150, 30
	db := open(t, teststore.Cassandra(t), nil)
	apply(t, db, codec.Step{Kind: codec.CreateTable, Table: codec.Table{Name: table}})
	var mutations []store.Mutation
	for i := range partitions * 1000 {
		key := store.Key{Partition: fmt.Append(nil, i%partitions), Row: fmt.Append(nil, i)}
		mutations = append(mutations, store.Mutation{Op: store.Delete, Table: table, Key: key, Stamp: 1})
	}
	for i := range live {
		key := store.Key{Partition: []byte("live"), Row: fmt.Append(nil, i)}
		mutations = append(mutations, store.Mutation{Op: store.Put, Table: table, Key: key, Stamp: 1, Cell: []byte("x")})
	}
	testrig.Check(t, errors.Join(db.Write(t.Context(), mutations)...))

	rows := map[string]bool{}
	for cursor, more := []byte(nil), true; more; more = cursor != nil {
		part, next, err := db.Export(t.Context(), table, cursor)
		testrig.Check(t, err)
		for _, m := range part {
			rows[string(m.Key.Row)] = true
		}
		cursor = next
	}
	equal(t, len(rows), live)
}
