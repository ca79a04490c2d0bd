package sqlite

import (
	"path/filepath"
	"testing"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storetest"
)

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestContract(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lastgood.db")
	storetest.Run(t, func(t *testing.T) store.Store { return mustOpen(t, path) })
}
