package storetest_test

import (
	"path/filepath"
	"testing"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/sqlite"
	"github.com/lastgood/lastgood/store/storetest"
)

func ExampleRun() {
	// In a store's own tests, this is func TestContract.
	_ = func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lastgood.db")
		storetest.Run(t, func(t *testing.T) store.Store {
			db, err := sqlite.Open(path, nil)
			if err != nil {
				t.Fatal(err)
			}
			return db
		})
	}
}
