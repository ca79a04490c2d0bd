package middleware_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func ExampleCache_SetMode() {
	ctx := context.Background()
	dir := testrig.Must(os.MkdirTemp("", "lastgood"))
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
	cache := testrig.Must(middleware.New(testrig.Must(sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)), nil))
	defer cache.Close() //nolint:errcheck // the folder goes too
	testrig.Must(middleware.NewMethod[string, string](cache, "get_offer", middleware.Shared(), nil))

	err := cache.SetMode(ctx, "get_offer", middleware.ModeReversed, time.Hour)
	fmt.Println(cache.Stats().Methods["get_offer"].Mode, err)
	// Output: reversed <nil>
}

// Secrets and keys are random bytes, here from "openssl rand -hex 32".
func ExampleOptions_encryption() {
	secret, err1 := hex.DecodeString(os.Getenv("LASTGOOD_SECRET"))
	key, err2 := hex.DecodeString(os.Getenv("LASTGOOD_KEY"))
	db, err3 := sqlite.Open("lastgood.db", nil)
	if err := errors.Join(err1, err2, err3); err != nil {
		log.Fatal(err)
	}
	cache, err := middleware.New(db, &middleware.Options{Secret: secret, EncryptionKeys: [][]byte{key}})
	if err != nil {
		log.Fatal(err) // also if a variable was not set
	}
	defer cache.Close() //nolint:errcheck // nothing was written
}
