package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func TestCopyMovesALiveService(t *testing.T) {
	teststore.Each(t, func(t *testing.T, to string) {
		from, secret := teststore.SQLite(t), []byte("sixteen bytes or more")
		old := startService(t, from, secret)
		old.save("ann")
		old.save("bob")
		t.Setenv("NEW_STORE", to)
		stdout, stderr, err := runCommand("", "copy", from, "env:NEW_STORE")
		testrig.Check(t, err)
		wantMatch(t, stderr, `^0 of 2 tables done, now at balance`)
		wantMatch(t, stdout, `^Copied 2 cells \(\d+ B\) and 0 deletes\.\nEvery change that FROM had at 20.* UTC is copied\.\n$`)

		moved := startService(t, to, secret)
		old.save("cy")
		testrig.Check(t, old.cache.EraseUser(t.Context(), "bob"))
		if result := succeedAsJSON(t, "copy", from, "env:NEW_STORE"); result["cells"] != 1.0 || result["present"] != 1.0 {
			t.Errorf("the second pass gave %v", result)
		}
		if !moved.serves("ann") || moved.serves("bob") || !moved.serves("cy") {
			t.Error("the wrong users are served")
		}
	})
}

func TestCopyRefusesBadArgumentsAndCreatesNothing(t *testing.T) {
	from, unused := teststore.SQLite(t), teststore.SQLite(t)
	startService(t, from, nil)
	teststore.Open(t, unused)
	t.Chdir(t.TempDir())
	refuse(t, "no store there", "copy", "lastgod.db", "new.db")
	refuse(t, "no service has used", "copy", unused, "new.db")
	refuse(t, "usage", "copy", from)
	refuse(t, `"NO_SUCH_STORE" is not set`, "copy", from, "env:NO_SUCH_STORE")
	refuse(t, "TO has a password", "copy", from, "postgres://admin:hunter2@127.0.0.1:1/cache")
	refuse(t, "TO: a store is a URL like", "copy", from, "postgre://127.0.0.1:1/cache")
	refuse(t, "the same store", "copy", from, filepath.Dir(from)+"/./"+filepath.Base(from))
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("created %v", files)
	}
}

func TestStatusShowsTheLimitAndWhatWasEvicted(t *testing.T) {
	path := teststore.SQLite(t)
	cache, _ := testrig.NewCache(t, testrig.Must(sqlite.Open(path, &sqlite.Options{MaxBytes: 1 << 20})), middleware.Options{})
	pages := testrig.Must(middleware.NewMethod[int, string](cache, "pages", middleware.Shared(), nil))
	for i := range 40 {
		_, _, err := pages.Do(t.Context(), i, func(context.Context, int) (string, error) { return strings.Repeat("x", 50<<10), nil })
		testrig.Check(t, err)
	}
	testrig.Check(t, cache.Close())
	wantMatch(t, succeed(t, "status", "--store", path), `Its limit is 1.0 MiB, and it has evicted \d\d answers\.`)
	size := succeedAsJSON(t, "status", "--store", path)["size"].(map[string]any)
	if size["limit_bytes"] != float64(1<<20) || size["bytes"].(float64) > 1<<20 || size["evicted"].(float64) < 20 {
		t.Errorf("the size is %v", size)
	}
}

func TestShowOpensSealedAnswersWithTheKey(t *testing.T) {
	const secret, key, note = "sixteen bytes or more", "0123456789abcdef0123456789abcde\n", "<b>\u202e\u009b\U000e0001"
	path, keyFile := teststore.SQLite(t), filepath.Join(t.TempDir(), "key")
	testrig.Check(t, os.WriteFile(keyFile, []byte(hex.EncodeToString([]byte(key))+"\r\n"), 0o600))
	cache, _ := testrig.NewCache(t, teststore.Open(t, path), middleware.Options{
		Secret: []byte(secret), EncryptionKeys: [][]byte{[]byte(key)},
	})
	ann := middleware.PerUser(func(context.Context) string { return "ann" })
	notes := testrig.Must(middleware.NewMethod[int, offer](cache, "notes", ann, nil))
	_, _, err := notes.Do(t.Context(), 1, func(context.Context, int) (offer, error) { return offer{note}, nil })
	testrig.Check(t, err)
	testrig.Check(t, cache.Close())
	t.Setenv(storeVariable, path)

	incomplete := func(wantError, wantOutput string) {
		t.Helper()
		stdout, _, err := runCommand("", "show", "ann")
		if err == nil || !strings.Contains(err.Error(), wantError) || !strings.Contains(stdout, wantOutput) {
			t.Errorf("got %s and the error %v", stdout, err)
		}
	}
	incomplete("give the missing secret in "+secretVariable, `"answers": []`)
	t.Setenv(secretVariable, secret)
	incomplete("no key that was given opens 1 answer", `"unreadable": "sealed"`)
	refuse(t, "--key-file: open", "show", "ann", "--key-file", keyFile+".old")
	refuse(t, "is not an encryption key: one has 32 bytes", "show", "ann", "--key-file", path)

	text := succeed(t, "show", "ann", "--key-file", keyFile)
	wantMatch(t, text, `"method": "notes",\s+"age_seconds": \d`, `"title": "<b>\\u202e\\u009b\\udb40\\udc01"`)
	var result struct{ Answers []struct{ Value offer } }
	if err := json.Unmarshal([]byte(text), &result); err != nil || result.Answers[0].Value.Title != note {
		t.Errorf("got %+v and the error %v", result, err)
	}
	wantMatch(t, succeed(t, "show", "bob"), `"answers": \[\]`)
}
