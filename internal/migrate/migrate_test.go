package migrate_test

import (
	"testing"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/memstore"
	"github.com/lastgood/lastgood/internal/migrate"
)

func TestRunRecordsTheLayoutBeforeItReports(t *testing.T) {
	type account struct {
		ID   int
		Tags []string
	}
	s := memstore.New()
	key, _ := codec.NewKey[string](nil)
	value, _ := codec.New[account](nil)
	calls := 0
	err := migrate.Run(t.Context(), s, []codec.Method{{Table: "a", Key: key.Layout(), Value: value.Layout()}}, false, func(_ int, b *codec.Binding, err error) {
		calls++
		if err != nil {
			t.Fatal(err)
		}
		if _, err := migrate.Layout(t.Context(), s, "a", b.Layout().ID()); err != nil {
			t.Error(err)
		}
	})
	if err != nil || calls != 1 {
		t.Fatal(err, calls)
	}
}
