package storeurl_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/storeurl"
)

func TestMistypedURLMakesNoFileAndShowsNoPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range []string{
		"casandra://u:hunter2@db/ks", "cassandra:/u:hunter2@db/ks", "cassandra:u:hunter2@db", "cassandra//u:hunter2@db/ks",
		"cassandra/u:hunter2@db/ks", "u:hunter2@db", "://u:hunter2@db/ks", `"cassandra://u:hunter2@db/ks"`, "cassandra://u:hunter2/ks",
		"db.example:9042", "cassandra//db/ks", "sqlite://x.db", "file:x.db",
		"postgre://u:hunter2@db/bank", "postgres:/u:hunter2@db/bank", "postgres://u:hunter2/bank", "host=db password=hunter2",
	} {
		db, err := storeurl.Open(text, true)
		if db != nil || err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "URL") {
			t.Errorf("Open(%q) = %v, %v", text, db, err)
		}
	}
	if files, err := os.ReadDir("."); len(files) > 0 || err != nil {
		t.Errorf("left %v, %v", files, err)
	}
}

func TestPathIsCreatedOnlyWhenAsked(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, path := range []string{"plain.db", "./db:9042", dir + "//12:00 me@home.db"} {
		if _, err := storeurl.Open(path, false); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open(%q, false) = %v, want a missing file", path, err)
		}
		for _, create := range []bool{true, false} {
			db, err := storeurl.Open(path, create)
			if err != nil {
				t.Fatal(err)
			}
			if err := db.Close(); err != nil {
				t.Error(err)
			}
		}
	}
}
