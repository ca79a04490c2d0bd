package transfer

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/codec"
)

// randomSchema draws from few names, so that two schemas often clash or extend each other.
func randomSchema(r *rand.Rand) (s codec.Schema) {
	for _, n := range r.Perm(4) {
		t := codec.UDT{Name: []string{"a_t", "b_t", "a_2_t", "c_t"}[n]}
		for i := range 1 + r.IntN(3) {
			cql := []string{"int", "int", "text"}[r.IntN(3)]
			if len(s.Types) > 0 && r.IntN(3) == 0 {
				cql = "frozen<list<frozen<" + s.Types[r.IntN(len(s.Types))].Name + ">>>"
			}
			t.Fields = append(t.Fields, codec.Field{Name: fmt.Sprint("f", i), Type: cql})
		}
		s.Types = append(s.Types, t)
	}
	for _, n := range r.Perm(3)[:2] {
		cell := codec.UDT{Name: fmt.Sprintf("t%d_cell_t", n)}
		for i := range envelopeFields {
			cell.Fields = append(cell.Fields, codec.Field{Name: fmt.Sprint("e", i), Type: "blob"})
		}
		cell.Fields = append(cell.Fields, codec.Field{Name: "value", Type: "frozen<" + s.Types[r.IntN(4)].Name + ">"})
		s.Types, s.Tables = append(s.Types, cell), append(s.Tables, codec.Table{Name: fmt.Sprint("t", n), Cell: cell.Name})
	}
	return s
}

// leaves lists where each scalar of a type lies.
func leaves(s codec.Schema, udt, path string, found map[string]bool) map[string]bool {
	for i, f := range fieldsOf(s, udt) {
		at := fmt.Sprintf("%s/%d %s", path, i, f.Name)
		if inner := typeName.FindString(f.Type); inner != "" {
			leaves(s, inner, at+strings.Replace(f.Type, inner, "", 1), found)
		} else {
			found[at+" "+f.Type] = true
		}
	}
	return found
}

func TestEveryTableFitsTheDestinationOrGetsABlob(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		from, to := randomSchema(r), randomSchema(r)
		for _, source := range from.Tables {
			plan, err := planSchema(from, to, source.Name)
			if err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			to = plan.to
			target, _ := findTable(to, source.Name)
			outcomes[fmt.Sprint(plan.created, plan.blobField > 0)]++
			if again, _ := planSchema(from, to, source.Name); len(again.steps) > 0 || again.blobField != plan.blobField {
				t.Fatalf("seed %d: a second pass plans %v", seed, again.steps)
			}
			if plan.blobField > 0 {
				if len(plan.steps) != 1 || fieldsOf(to, target.Cell)[plan.blobField] != copiedField {
					t.Fatalf("seed %d: the blob takes the steps %v", seed, plan.steps)
				}
				continue
			}
			have := leaves(to, target.Cell, "", map[string]bool{})
			for leaf := range leaves(from, source.Cell, "", map[string]bool{}) {
				if !have[leaf] {
					t.Fatalf("seed %d: the destination has no place for %s", seed, leaf)
				}
			}
		}
	}
	if len(outcomes) != 3 {
		t.Errorf("the seeds do not cover creating, extending and the blob: %v", outcomes)
	}
}
