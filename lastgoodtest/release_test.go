package lastgoodtest_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/lastgoodtest"
	"github.com/lastgood/lastgood/middleware"
)

// The versions of one answer.
type (
	first struct {
		ID    string
		Limit int64
	}
	renamed struct {
		Limit int64
		ID    string
	}
	withOptional struct {
		ID    string
		Limit int64
		Note  string `lastgood:",optional"`
	}
	withRetypedOptional struct {
		ID    string
		Limit int64
		Note  bool `lastgood:",optional"`
	}
	withRequired struct {
		ID    string
		Limit int64
		Debts []int
	}
	withFewer struct{ ID string }
	retyped   struct {
		ID    string
		Limit string
	}
	reinterpreted struct {
		ID    string
		Limit time.Duration
	}
)

// A release makes a service's methods.
type release func(*middleware.Cache)

func method[K, V any](name, table string, scope middleware.Scope) release {
	return func(cache *middleware.Cache) {
		testrig.Must(middleware.NewMethod[K, V](cache, name, scope, &middleware.MethodOptions{Table: table}))
	}
}

func accounts[V any]() release { return method[string, V]("accounts", "", middleware.Shared()) }

var (
	rates   = method[string, float64]("rates", "", middleware.Shared())
	someone = middleware.PerUser(func(context.Context) string { return "ann" })
)

// checkRelease runs the check with LASTGOOD_UPDATE set to update.
func checkRelease(t *testing.T, path, update string, r release, words ...string) {
	t.Helper()
	t.Setenv("LASTGOOD_UPDATE", update)
	cache := lastgoodtest.NewCache(t, nil)
	r(cache)
	before, _ := os.ReadFile(path)
	wantFailure(t, func(t testing.TB) { lastgoodtest.CheckRelease(t, cache, path) }, words...)
	if after, _ := os.ReadFile(path); (update == "" || len(words) > 0) && !bytes.Equal(before, after) {
		t.Error("the check changed its file")
	}
}

func released(t *testing.T, releases ...release) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "testdata", "lastgood.json")
	checkRelease(t, path, "", releases[0], "does not exist", "LASTGOOD_UPDATE=1 go test -run '^Test")
	for _, r := range releases {
		checkRelease(t, path, "1", r)
	}
	return path
}

func TestReleaseCheckPassesWhatIsOnRecord(t *testing.T) {
	path := released(t, func(cache *middleware.Cache) { accounts[first]()(cache); rates(cache) })
	checkRelease(t, path, "", func(cache *middleware.Cache) { rates(cache); accounts[renamed]()(cache) })
	checkRelease(t, path, "", rates) // a method is removed
}

func TestReleaseCheckAsksToRecordASafeChange(t *testing.T) {
	for name, next := range map[string]release{
		"an optional field":               accounts[withOptional](),
		"a removed field":                 accounts[withFewer](),
		"a new method":                    rates,
		"a new name that keeps the table": method[string, first]("ledger", "accounts", middleware.Shared()),
	} {
		t.Run(name, func(t *testing.T) {
			path := released(t, accounts[first]())
			checkRelease(t, path, "", next, "is safe", "LASTGOOD_UPDATE=1 ")
			checkRelease(t, path, "1", next)
			checkRelease(t, path, "", next)
		})
	}
}

func TestReleaseCheckFailsOnALossUntilItIsAccepted(t *testing.T) {
	for name, c := range map[string]struct {
		past []release
		next release
		want string
	}{
		"a required field":           {nil, accounts[withRequired](), "debts is new"},
		"a new meaning":              {nil, accounts[reinterpreted](), "limit was stored as"},
		"a key":                      {nil, method[int, first]("accounts", "", middleware.Shared()), "key type has changed"},
		"a scope":                    {nil, method[string, first]("accounts", "", someone), "scope has changed"},
		"a scope and a name":         {nil, method[string, first]("ledger", "accounts", someone), "scope has changed"},
		"a table":                    {nil, method[string, first]("accounts", "ledger", middleware.Shared()), `set MethodOptions.Table to "accounts"`},
		"a method that comes back":   {[]release{rates}, accounts[withRequired](), "debts is new"},
		"a return to an old release": {[]release{accounts[withFewer]()}, accounts[first](), "limit is new"},
	} {
		t.Run(name, func(t *testing.T) {
			path := released(t, append([]release{accounts[first]()}, c.past...)...)
			for _, update := range []string{"", "1"} {
				checkRelease(t, path, update, c.next, "would stop serving", c.want, "LASTGOOD_UPDATE=accept-loss")
			}
			checkRelease(t, path, "accept-loss", c.next)
			checkRelease(t, path, "", c.next)
		})
	}
}

func TestReleaseCheckNeverRecordsWhatCannotMigrate(t *testing.T) {
	path := released(t, accounts[first](), accounts[withOptional](), accounts[first]())
	for _, update := range []string{"", "1", "accept-loss"} {
		checkRelease(t, path, update, accounts[retyped](), "cannot migrate", "limit", "bigint")
		// The field is gone from the code, but not from the store.
		checkRelease(t, path, update, accounts[withRetypedOptional](), "cannot migrate", "note")
	}
	checkRelease(t, path, "yes", accounts[first](), "set it to 1 or accept-loss")
	checkRelease(t, path, "1", func(*middleware.Cache) {}, "no methods")
}

func TestReleaseFileSurvivesCheckoutsAndEditors(t *testing.T) {
	path := released(t, accounts[first]())
	clean := testrig.Must(os.ReadFile(path))
	save := func(text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	crlf := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	for _, text := range [][]byte{
		crlf,
		append([]byte("\ufeff"), crlf...),
		testrig.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf)),
		bytes.TrimSpace(bytes.ReplaceAll(clean, []byte("\n "), []byte("\n\t"))),
	} {
		save(text)
		checkRelease(t, path, "", accounts[first]())
		checkRelease(t, path, "", accounts[withRequired](), "debts is new")
	}
	for cause, text := range map[string][]byte{
		"line 2":         bytes.Replace(clean, []byte("\n"), []byte("\n<<<<<<< HEAD\n"), 1),
		"unexpected end": nil,
		"not a file":     []byte("{}"),
		"no record":      bytes.Replace(clean, []byte(`"releases"`), []byte(`"cut"`), 1),
	} {
		save(text)
		checkRelease(t, path, "1", accounts[first](), cause, "Restore it")
	}
}
