package middleware_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func ExampleCache_SetMode() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()
	if _, err := middleware.NewMethod[string, string](cache, "get_offer", middleware.Shared(), nil); err != nil {
		log.Panic(err)
	}

	shedLoad := func(ctx context.Context) {
		err := cache.SetMode(ctx, "get_offer", middleware.ModeReversed, time.Hour)
		fmt.Println(cache.Stats().Methods["get_offer"].Mode, err)
	}
	shedLoad(context.Background())
	// Output: reversed <nil>
}

// Secrets and keys are random bytes. A service makes them once, as with
// "openssl rand -hex 32", and loads the same ones at every start.
func ExampleOptions_encryption() {
	secret, key := make([]byte, 32), make([]byte, 32)
	_, _ = rand.Read(secret)
	_, _ = rand.Read(key)
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, &middleware.Options{Secret: secret, EncryptionKeys: [][]byte{key}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(cache.Close())
	// Output: <nil>
}
