package outside

import (
	"context"
	"errors"
	"testing"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storetest"
)

func TestContract(t *testing.T) {
	db := new(Database)
	storetest.Run(t, func(*testing.T) store.Store { return db.Open() })
}

func TestTheStoreServesAnOutageAfterARestart(t *testing.T) {
	db := new(Database)
	for _, backend := range []func(context.Context, string) (int, error){
		func(context.Context, string) (int, error) { return 42, nil },
		func(context.Context, string) (int, error) { return 0, errors.New("connection refused") },
	} {
		cache, err := middleware.New(db.Open(), nil)
		if err != nil {
			t.Fatal(err)
		}
		rates, err := middleware.NewMethod[string, int](cache, "rates", middleware.Shared(), nil)
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := rates.Do(t.Context(), "EUR", backend)
		if err := errors.Join(err, cache.Close()); got != 42 || err != nil {
			t.Errorf("got %d, %v, want 42", got, err)
		}
	}
}
