package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestBadSettingsNameTheCauseAndHideThePassword(t *testing.T) {
	for _, c := range []struct {
		url  string
		opts Options
		want string
	}{
		{url: "", want: "must look like"},
		{url: "host=db password=hunter2", want: "must look like"},
		{url: "mysql://ann:hunter2@db/bank", want: "must look like"},
		{url: "postgres://ann:hunter2/bank", want: "invalid port"},
		{url: "postgres://ann:hunter2@db:port/bank", want: "invalid port"},
		{url: "postgres://ann:12/hunter2@db/bank", want: "percent-encoded"},
		{url: "postgres://ann:hunter2?@db/bank", want: "percent-encoded"},
		{url: "postgres://ann:hunter2%zz@db/bank", want: "percent-encoded"},
		{url: "postgres://db/bank?password=hunter2%zz", want: "percent-encoded"},
		{url: "postgres://db/bank?password=a&hunter2", want: "name=value"},
		{url: "postgres://ann:hunter2@db/bank?sslmode=always", want: "sslmode"},
		{url: "postgres://db/bank?sslpassword=hunter2&pool_max_conns=0", want: "pool_max_conns"},
		{url: "postgres://ann:hunter2@db/bank?sslmode=verify-full&sslrootcert=missing.pem", want: "missing.pem"},
		{url: "postgres://ann:hunter2@db/bank", opts: Options{Password: "hunter2"}, want: "password is set twice"},
		{url: "postgres://ann:hunter2@db/bank?schema=a", opts: Options{Schema: "b"}, want: "schema is set twice"},
		{url: "postgres://ann:hunter2@db/bank?schema=a%22%3B", want: "schema's name"},
		{url: "postgres://db/bank", opts: Options{Schema: strings.Repeat("x", 64)}, want: "schema's name"},
	} {
		_, err := Open(c.url, &c.opts)
		if text := fmt.Sprintf("%v %#v", err, err); !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
			t.Errorf("Open(%q): got %s, want %q and no password", c.url, text, c.want)
		}
	}
}

func TestURLsAreReadAsLibpqReadsThem(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://ann:p%40s+s%2F@db:6432/bank?schema=Pay":                         "ann p@s+s/ db:6432 bank Pay 8 5s",
		"PostgreSQL://ann%40corp:p@ss@[::1]:5432/bank?pool_max_conns=3":             "ann@corp p@ss ::1:5432 bank  3 5s",
		"postgres://a:1,b:2/bank?user=ann&password=x+y&connect_timeout=9&&schema=s": "ann x+y a:1 bank s 8 9s",
	} {
		var opts Options
		config, err := parseURL(" "+url+"\n", &opts) // as read from a file
		if err != nil {
			t.Fatal(err)
		}
		c := config.ConnConfig
		got := fmt.Sprintf("%s %s %s:%d %s %s %d %v", c.User, c.Password, c.Host, c.Port, c.Database, opts.Schema,
			config.MaxConns, c.ConnectTimeout.Round(time.Second))
		if got != want {
			t.Errorf("%q is read as %q, want %q", url, got, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("a/b?c#d@e:f%g", "db:5432/bank?schema=s")
	f.Fuzz(func(t *testing.T, noise, rest string) {
		const secret = "hunter2"
		if strings.Contains(noise+rest, secret) || strings.Contains(rest, "=") && !strings.HasSuffix(rest, "?schema=s") {
			t.Skip() // other parameters name files to read
		}
		config, err := parseURL("postgres://ann:"+noise+secret+noise+"@"+rest, new(Options))
		shown := fmt.Sprint(err)
		if err == nil {
			c := config.ConnConfig
			shown = fmt.Sprint(c.Host, c.User, c.Database, c.RuntimeParams)
		}
		if strings.Contains(shown, secret) {
			t.Errorf("the password shows in %q", shown)
		}
	})
}
