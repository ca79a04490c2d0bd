package cassandra

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/store"
)

func TestBatchesAreAsFullAsTheServerAllows(t *testing.T) {
	for _, c := range []struct {
		name                         string
		count, partitions, cellBytes int
		want                         []int
	}{
		{"small cells", 25, 25, 80, []int{10, 10, 5}},
		{"cells of a kilobyte", 9, 9, 1000, []int{4, 4, 1}},
		{"large cells", 2, 2, 90_000, []int{1, 1}},
		{"one partition", 70, 1, 1000, []int{61, 9}},
	} {
		var changes []change
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(c.count) {
			key := store.Key{Partition: []byte{byte(i % c.partitions)}, Row: []byte{byte(i)}}
			changes = append(changes, change{Mutation: &store.Mutation{Key: key, Cell: make([]byte, c.cellBytes)}})
		}
		var got []int
		for _, batch := range pack(changes) {
			got = append(got, len(batch))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %s", c.name, cmp.Diff(c.want, got))
		}
	}
}
