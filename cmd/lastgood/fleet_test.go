package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

func runCommand(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := newRootCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), err
}

// succeed runs a command, and returns its output.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	stdout, _, err := runCommand("", args...)
	if err != nil {
		t.Fatalf("%q: %v", args, err)
	}
	return stdout
}

func succeedAsJSON(t *testing.T, args ...string) (result map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(succeed(t, append(args, "--json")...)), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func refuse(t *testing.T, want string, args ...string) {
	t.Helper()
	if stdout, _, err := runCommand("", args...); err == nil || !strings.Contains(err.Error(), want) || stdout != "" {
		t.Errorf("%q: got %q and the error %v, want only an error with %q", args, stdout, err, want)
	}
}

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("no match for %q in:\n%s", pattern, text)
		}
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("never saw that %s", what)
		}
	}
}

type (
	userKey  struct{}
	offer    struct{ Title string }
	offerKey struct {
		Region    string
		RequestID int
	}
	throttled struct{ error }
)

func (throttled) StatusCode() int { return 429 }

// A service is a live instance, with a per-user method and a shared one.
type service struct {
	*testing.T
	cache   *middleware.Cache
	balance *middleware.Method[string, int]
	offers  *middleware.Method[offerKey, offer]
}

func startService(t *testing.T, location string, secret []byte) *service {
	t.Helper()
	cache, err := middleware.New(teststore.Open(t, location), &middleware.Options{
		Secret: secret, PollInterval: 100 * time.Millisecond, ReadTimeout: time.Minute, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cache.Close() })
	s := &service{T: t, cache: cache}
	perUser := middleware.PerUser(func(ctx context.Context) string { return ctx.Value(userKey{}).(string) })
	var errs [2]error
	s.balance, errs[0] = middleware.NewMethod[string, int](cache, "balance", perUser, &middleware.MethodOptions{Retention: 90 * day})
	s.offers, errs[1] = middleware.NewMethod[offerKey, offer](cache, "offers", middleware.Shared(), nil)
	if err := errors.Join(errs[0], errs[1], cache.Init(t.Context())); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *service) ask(user string, failure error) middleware.Origin {
	ctx := context.WithValue(s.Context(), userKey{}, user)
	_, res, _ := s.balance.Do(ctx, "main", func(context.Context, string) (int, error) { return 1, failure })
	return res.Origin
}

func (s *service) save(user string) {
	s.Helper()
	s.ask(user, nil)
	if err := s.cache.Flush(s.Context()); err != nil {
		s.Fatal(err)
	}
	time.Sleep(5 * time.Millisecond) // so that the next step has a later stamp
}

func (s *service) serves(user string) bool {
	return s.ask(user, throttled{errors.New("slow down")}) == middleware.Fallback
}

func TestCommandsOperateALiveService(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		t.Setenv(storeVariable, location)
		s := startService(t, location, nil)
		for _, step := range []struct {
			name string
			run  func(*testing.T, *service)
		}{{"status", testStatus}, {"mode", testMode}, {"schema", testSchema}, {"erase", testErase}, {"purge", testPurge}} {
			t.Run(step.name, func(t *testing.T) { step.run(t, s) })
		}
	})
}

func testStatus(t *testing.T, s *service) {
	wantMatch(t, succeed(t, "status"), `balance +per-user +auto +90d +- +- +- +0\n`, `offers +shared +auto +30d +- `,
		`\nThe store takes [\d.]+ (.i)?B`)
	want := map[string]any{"methods": []any{map[string]any{
		"name": "offers", "table": "offers", "scope": "shared", "retention_seconds": 2592000.0, "mode": "auto", "purges": []any{}, "readiness": nil,
	}}}
	if diff := cmp.Diff(want, succeedAsJSON(t, "status", "offers")); diff != "" {
		t.Error(diff)
	}
	refuse(t, `no method "offer"; the store has: balance, offers`, "status", "offer")

	// Readiness is published at the end of a period that had calls, so keep calling.
	request := 0
	var text string
	await(t, "readiness was published", func() bool {
		for range 2 {
			request++
			s.ask("ann", nil)
			_, _, _ = s.offers.Do(t.Context(), offerKey{"north", request}, func(context.Context, offerKey) (offer, error) { return offer{}, nil })
		}
		text = succeed(t, "status")
		return strings.Contains(text, "never repeat")
	})
	wantMatch(t, text, `offers +shared +auto +30d +0% +- +- +1\n`, `offers: these parts of the key never repeat: field RequestID\n`)
	await(t, "the other method's was too", func() bool {
		s.ask("ann", nil)
		readiness, _ := succeedAsJSON(t, "status", "balance")["methods"].([]any)[0].(map[string]any)["readiness"].(map[string]any)
		return readiness != nil && readiness["share"].(float64) > 0.9
	})
}

func testMode(t *testing.T, s *service) {
	arrives := func(mode middleware.Mode) {
		await(t, "the mode became "+string(mode), func() bool { return s.cache.Stats().Methods["balance"].Mode == mode })
	}
	wantMatch(t, succeed(t, "mode", "balance", "Reversed", "--for", "2d"), `^balance is set to reversed for 2d, until 20.* UTC\.\n$`)
	arrives(middleware.ModeReversed)
	wantMatch(t, succeed(t, "status"), `balance +per-user +reversed \((2d|1d23h) left\)`, `offers +shared +auto`)
	for _, mode := range []middleware.Mode{middleware.ModeForced, middleware.ModeOpen, middleware.ModeOff, middleware.ModeAuto} {
		result := succeedAsJSON(t, "mode", "balance", string(mode))
		if _, expires := result["until"]; result["mode"] != string(mode) || expires == (mode == middleware.ModeAuto) {
			t.Errorf("got %v", result)
		}
		arrives(mode)
	}
	refuse(t, `no method "balances"; the store has: balance, offers`, "mode", "balances", "open")
	refuse(t, "give auto, forced, reversed, open or off", "mode", "balance", "closed")
	refuse(t, "30 days", "mode", "balance", "open", "--for", "31d")
	refuse(t, "not a duration", "mode", "balance", "open", "--for", "10")
	refuse(t, "leave out --for", "mode", "balance", "auto", "--for", "1h")
	refuse(t, "usage", "mode", "balance")
}

func testSchema(t *testing.T, _ *service) {
	text := succeed(t, "schema")
	want, verb := `(?s)CREATE TYPE [^\n]*"offer_t" \(\n  "title" text\n\);.*frozen<"offer_t">.*CREATE TABLE [^\n]*"offers" `, "CREATE "
	if strings.HasPrefix(os.Getenv(storeVariable), "postgres") {
		want, verb = `(?s)^DO .*CREATE SCHEMA.*types VALUES \('offer_t'.*frozen<offer_t>.*'offers', 'offers_cell_t'`, "DO NOTHING;"
	}
	wantMatch(t, text, want, `["']lastgood_catalog["']`, ";\n$")
	if got := len(succeedAsJSON(t, "schema")["statements"].([]any)); got != strings.Count(text, verb) {
		t.Errorf("%d statements in the JSON for:\n%s", got, text)
	}
}

func testErase(t *testing.T, s *service) {
	s.save("ann")
	s.save("bob")
	s.save("cy")
	for _, answer := range []string{"", "no\n", "\n", "bob\n"} {
		_, stderr, err := runCommand(answer, "erase", "ann")
		wantMatch(t, stderr, `^Found 1 answer\.`, `erases the user "ann" from every per-user method: balance\.`)
		if err == nil || !strings.Contains(err.Error(), "--yes") || !s.serves("ann") {
			t.Fatalf("the answer %q gave %v", answer, err)
		}
	}
	if _, _, err := runCommand("Yes\r\n", "erase", "ann"); err != nil {
		t.Fatal(err)
	}
	want := map[string]any{"erased_from": []any{"balance"}, "answers_found": 1.0}
	if diff := cmp.Diff(want, succeedAsJSON(t, "erase", "bob", "--yes")); diff != "" {
		t.Error(diff)
	}
	wantMatch(t, succeed(t, "erase", "Cy", "--yes"), "Found no answers; if you expected some, check the id")
	refuse(t, "empty", "erase", "", "--yes")
	refuse(t, "line ending", "erase", "cy\r", "--yes")
	if s.serves("ann") || s.serves("bob") || !s.serves("cy") {
		t.Error("the wrong users are served")
	}
}

func testPurge(t *testing.T, s *service) {
	s.save("before")
	since := time.Now().In(time.FixedZone("", 5*3600+1800)).Format(time.RFC3339Nano)
	s.save("during")
	args := []string{"purge", "balance", "--since", since, "--until", "now"}
	refuse(t, "--yes", args...)
	if text := succeed(t, "status"); strings.Contains(text, "purged") {
		t.Fatalf("a purge that was not confirmed is in:\n%s", text)
	}
	wantMatch(t, succeed(t, append(args, "--yes")...), `^Withdrew the answers that balance gave from 20.* UTC to 20.* UTC`)
	s.save("after")
	await(t, "the purge arrived", func() bool { return !s.serves("during") })
	if !s.serves("before") || !s.serves("after") {
		t.Error("an answer from outside the period is gone")
	}

	result := succeedAsJSON(t, "purge", "offers", "--since", "2020-03-01 09:30 Europe/Berlin", "--until", "2020-03-01T10:00Z", "-y")
	if diff := cmp.Diff(map[string]any{"method": "offers", "since": "2020-03-01T08:30:00Z", "until": "2020-03-01T10:00:00Z"}, result); diff != "" {
		t.Error(diff)
	}
	wantMatch(t, succeed(t, "status"), `offers: purged from 2020-03-01 08:30:00 UTC to 2020-03-01 10:00:00 UTC`)
	refuse(t, "the store has: balance, offers", "purge", "offer", "--since", "1h ago", "--until", "now", "-y")
	refuse(t, "both --since and --until", "purge", "offers", "--since", "1h ago", "-y")
	refuse(t, "not before", "purge", "offers", "--since", "1h ago", "--until", "2h ago", "-y")
	refuse(t, "future", "purge", "offers", "--since", "1h ago", "--until", "2999-01-01 00:00 UTC", "-y")
	refuse(t, `--since: "2020-03-01 09:30" has no zone`, "purge", "offers", "--since", "2020-03-01 09:30", "--until", "now", "-y")
}

func TestEraseTakesSecretsAsServicesKeepThem(t *testing.T) {
	binary := bytes.Repeat([]byte{0xfb, 0xff, ' ', '\n'}, 8)
	const text = "correct horse battery staple"
	for name, c := range map[string]struct{ secret, file string }{
		"raw":                     {string(binary), string(binary)},
		"with a line ending":      {text, text + "\n"},
		"the line ending is used": {text + "\n", text + "\n"},
		"saved on Windows":        {text, "\ufeff" + text + "\r\n"},
		"saved by PowerShell":     {text, "\xff\xfe" + strings.Join(strings.Split(text+"\r\n", ""), "\x00") + "\x00"},
		"raw, with a line ending": {string(binary), string(binary) + "\n"},
		"hex from xxd":            {string(binary), hex.EncodeToString(binary[:30]) + "\n" + hex.EncodeToString(binary[30:]) + "\n"},
		"hex":                     {string(binary), hex.EncodeToString(binary) + "\n"},
		"hex that is used as is":  {hex.EncodeToString(binary), hex.EncodeToString(binary) + "\n"},
		"base64":                  {string(binary), base64.StdEncoding.EncodeToString(binary) + "\n"},
		"base64 for URLs":         {string(binary), base64.RawURLEncoding.EncodeToString(binary)},
	} {
		t.Run(name, func(t *testing.T) {
			location, file := teststore.SQLite(t), filepath.Join(t.TempDir(), "secret")
			if err := os.WriteFile(file, []byte(c.file), 0o600); err != nil {
				t.Fatal(err)
			}
			const current = "the secret that replaced it"
			old, s := startService(t, location, []byte(c.secret)), startService(t, location, []byte(current))
			old.save("ann")
			s.save("ann")
			t.Setenv(secretVariable, current)
			args := []string{"erase", "ann", "--yes", "--store", location}
			refuse(t, "not complete; give the missing secret", args...)
			if !old.serves("ann") || s.serves("ann") {
				t.Fatal("the first erasure should cover the current secret alone")
			}
			succeed(t, append(args, "--secret-file", file)...)
			if old.serves("ann") {
				t.Error("the answer under the old secret is still served")
			}
		})
	}
	t.Setenv(secretVariable, "hunter2")
	refuse(t, secretVariable+" is not a secret", "erase", "ann", "--store", "x.db")
}

var storeCommands = [][]string{
	{"status"},
	{"schema"},
	{"show", "ann"},
	{"mode", "offers", "open"},
	{"erase", "ann", "--yes"},
	{"purge", "offers", "--since", "1h ago", "--until", "now", "--yes"},
}

func TestAMistypedStoreIsRefusedAndNothingIsCreated(t *testing.T) {
	t.Setenv(storeVariable, "")
	dir := t.TempDir()
	t.Chdir(dir)
	for _, args := range storeCommands {
		refuse(t, "no store there", append(args, "--store", "lastgod.db")...)
		refuse(t, "cassandra://host", append(args, "--store", "casandra://127.0.0.1/lastgood")...)
		refuse(t, "name the store", args...)
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("created %v", files)
	}

	// An empty file, and a keyspace that the URL would allow a service to create.
	teststore.Each(t, func(t *testing.T, location string) {
		db := teststore.Open(t, location)
		t.Setenv(storeVariable, location)
		for _, args := range storeCommands {
			refuse(t, "no service has used this store", args...)
		}
		if schema, err := db.Schema(t.Context()); err != nil || len(schema.Tables)+len(schema.Types) > 0 {
			t.Errorf("the schema is now %v, %v", schema, err)
		}
	})
}

func TestAPasswordInAFlagIsRefusedAndAStoreThatHangsTimesOut(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = silent.Close() })
	url := "cassandra://admin:hunter2@" + silent.Addr().String() + "/lastgood"
	refuse(t, "put the URL in "+storeVariable, "status", "--store", url)
	t.Setenv(storeVariable, url)
	_, _, err = runCommand("", "status", "--timeout", "100ms")
	if err == nil || !strings.Contains(err.Error(), "--timeout") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestNamesFromTheStoreDoNotActOnTheTerminal(t *testing.T) {
	location := teststore.SQLite(t)
	t.Setenv(storeVariable, location)
	startService(t, location, nil)
	const name = "x\x1b[2J\nforged\t\u202e"
	db := teststore.Open(t, location)
	for partition, record := range map[string]map[string]any{
		"methods":     {"method": name, "table": "x", "per_user": true, "secret": name},
		"orders":      {"table": "x", "mode": name, "until_us": time.Now().Add(time.Hour).UnixMicro()},
		"readiness/x": {"samples": 1, "calls": 1, "unique_parts": []string{name}},
	} {
		cell, _ := json.Marshal(record)
		put := store.Mutation{Op: store.Put, Table: store.Catalog, Key: store.Key{Partition: []byte(partition), Row: []byte("x")}, Stamp: 1, Cell: cell}
		if errs := db.Write(t.Context(), []store.Mutation{put}); errs != nil {
			t.Fatal(errs)
		}
	}
	for _, args := range [][]string{{"status"}, {"status", "y"}, {"mode", "y", "off"}, {"erase", "ann", "--yes"}} {
		stdout, stderr, err := runCommand("", args...)
		text := stdout + stderr
		if err != nil {
			text += err.Error()
		}
		if strings.ContainsAny(text, "\x1b\t\u202e") || strings.Contains(text, "\nforged") || !strings.Contains(text, `x\x1b[2J\nforged`) {
			t.Errorf("%q printed %q", args, text)
		}
	}
}

func TestEveryStoreCommandHasExamplesAndJSON(t *testing.T) {
	for _, args := range storeCommands {
		wantMatch(t, succeed(t, args[0], "--help"), "Examples:\n  lastgood "+args[0], "--json", "--store")
	}
}
