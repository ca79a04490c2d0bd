package middleware_test

import (
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestBadOptionsAreRefusedByName(t *testing.T) {
	_, err := middleware.New(nil, nil)
	wantError(t, err, "store is nil", "sqlite.Open")
	for want, opts := range map[string]middleware.Options{
		"MemoryBytes is -1":             {MemoryBytes: -1},
		"set MemoryBytes too":           {MemoryTrust: time.Second},
		"raise MemoryGrace":             {MemoryBytes: 1 << 20, MemoryTrust: time.Hour},
		"QueueBytes is 64":              {QueueBytes: 64},
		"ReadTimeout is -1s":            {ReadTimeout: -time.Second},
		"Secret has 0 bytes":            {Secret: []byte("")},
		"OldSecrets[0] has 1":           {OldSecrets: [][]byte{{1}}},
		"EncryptionKeys[0] has 5 bytes": {EncryptionKeys: [][]byte{[]byte("short")}},
	} {
		_, err := middleware.New(memstore.New(), &opts)
		wantError(t, err, want)
	}
}

func TestBadMethodsAreRefusedByName(t *testing.T) {
	r := newRig(t, memstore.New(), middleware.Options{}, nil)
	try := func(cache *middleware.Cache, name string, scope middleware.Scope, opts *middleware.MethodOptions) error {
		_, err := middleware.NewMethod[string, Account](cache, name, scope, opts)
		return err
	}
	shared := middleware.Shared()
	wantError(t, try(nil, "m", shared, nil), "cache is nil")
	wantError(t, try(r.cache, "m", middleware.Scope{}, nil), "no scope")
	wantError(t, try(r.cache, "m", middleware.PerUser(nil), nil), "no scope")
	wantError(t, try(r.cache, "accounts", shared, nil), "already has a method")
	wantError(t, try(r.cache, "lastgood_catalog", shared, nil), "reserved")
	for _, name := range []string{"", "GetOffer", "get-offer", "1st", `x"; DROP TABLE y`, "ok\n", strings.Repeat("a", 49)} {
		wantError(t, try(r.cache, name, shared, nil), "such as get_offer")
	}
	for want, opts := range map[string]middleware.MethodOptions{
		"already uses the table": {Table: "accounts"},
		"Table must be":          {Table: "A"},
		"Timeout is 5ns":         {Timeout: 5},
		"Retention is 30ns":      {Retention: 30},
		"500 days":               {Retention: 501 * 24 * time.Hour},
		"raise Retention":        {MaxAge: 31 * 24 * time.Hour},
		"SoftTimeout (5s)":       {SoftTimeout: 5 * time.Second},
		"RefreshAfter (2h0m0s)":  {MaxAge: time.Hour, RefreshAfter: 2 * time.Hour},
	} {
		wantError(t, try(r.cache, "m", shared, &opts), `"m"`, want)
	}
	_, err := middleware.NewInterval[string, Account](r.cache, "m", shared, nil, nil)
	wantError(t, err, "item's time is nil")
	_, _, err = r.accounts.Do(t.Context(), "k", nil)
	wantError(t, err, "backend func is nil")

	testrig.Check(t, try(r.cache, "m", shared, nil))
	testrig.Check(t, r.cache.Close())
	wantError(t, try(r.cache, "late", shared, nil), "closed")
	wantError(t, r.cache.Init(t.Context()), "closed")
	wantError(t, r.accounts.Forget(t.Context(), "k"), "closed")
}

func TestRenamedMethodKeepsItsAnswers(t *testing.T) {
	mem := memstore.New()
	r := newRig(t, mem.Open(), middleware.Options{}, nil)
	r.save("k", 1)
	testrig.Check(t, r.cache.Close())
	r.cache, _ = testrig.NewCache(t, mem.Open(), middleware.Options{})
	r.accounts = testrig.Must(middleware.NewMethod[string, Account](r.cache, "ledger", middleware.Shared(), &middleware.MethodOptions{Table: "accounts"}))
	r.wantStored("k", 1)
}
