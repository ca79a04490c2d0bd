package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/lastgood/lastgood/store/sqlite"
)

func ExampleStore_Size() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), &sqlite.Options{MaxBytes: 10 << 30})
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()

	size, err := db.Size(context.Background())
	fmt.Println(size.Bytes < size.Limit, size.Evicted, err)
	// Output: true 0 <nil>
}
