package postgres_test

import (
	"testing"

	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storetest"
)

func TestContract(t *testing.T) {
	location := teststore.Postgres(t)
	storetest.Run(t, func(t *testing.T) store.Store { return teststore.Open(t, location) })
}
