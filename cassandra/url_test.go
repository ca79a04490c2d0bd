package cassandra

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/gocql/gocql"
	"github.com/google/go-cmp/cmp"
)

func TestURLs(t *testing.T) {
	quorum := Options{Consistency: gocql.LocalQuorum}
	for url, want := range map[string]settings{
		"cassandra://db/ks":                 {Options: quorum, hosts: []string{"db"}, port: 9042, keyspace: "ks"},
		"Cassandra://a, b:9142/Ks/\r\n":     {Options: quorum, hosts: []string{"a", "b:9142"}, port: 9142, keyspace: "Ks"},
		"cassandra://[::1]:1,[::2],a:2/ks?": {Options: quorum, hosts: []string{"[::1]:1", "::2", "a:2"}, port: 2, keyspace: "ks"},
		"cassandra://me:p@s:s+%2F@db/ks?dc=east&consistency=quorum&replication=3&tls=false": {
			Options: Options{Username: "me", Password: "p@s:s+/", LocalDC: "east", Consistency: gocql.Quorum, Replication: "3"},
			hosts:   []string{"db"}, port: 9042, keyspace: "ks", replication: "'replication_factor': 3",
		},
		"cassandra://db/ks?replication=us-east:3,+o'hare:2": {
			Options: Options{Consistency: gocql.LocalQuorum, Replication: "us-east:3, o'hare:2"},
			hosts:   []string{"db"}, port: 9042, keyspace: "ks", replication: "'us-east': 3, 'o''hare': 2",
		},
	} {
		var got settings
		if err := got.parseURL(url); err != nil {
			t.Errorf("%q: %v", url, err)
		} else if err := got.finish(); err != nil {
			t.Errorf("%q: %v", url, err)
		} else if diff := cmp.Diff(want, got, cmp.AllowUnexported(settings{})); diff != "" {
			t.Errorf("%q (-want +got):\n%s", url, diff)
		}
	}
}

func TestBadSettingsNameTheCauseAndHideThePassword(t *testing.T) {
	const base = "cassandra://me:hunter2@db/ks"
	for _, c := range []struct {
		url  string
		opts Options
		want string
	}{
		{url: "", want: "must look like"},
		{url: "casandra://me:hunter2@db/ks", want: "must look like"},
		{url: "cassandra://me:hunter2/ks", want: "port of host 1"},
		{url: "cassandra://db,db:70000/ks", want: "port of host 2"},
		{url: "cassandra://me:hunter2:db:9042/ks", want: "host 1"},
		{url: "cassandra://me:hunter2@/ks", want: "host 1"},
		{url: "cassandra://me:hunter2@db,,db/ks", want: "host 2"},
		{url: "cassandra://me:1/hunter2@db/ks", want: "percent-encoded"},
		{url: "cassandra://me:1?hunter2@db/ks", want: "percent-encoded"},
		{url: "cassandra://me:%hunter2@db/ks", want: "percent-encoded"},
		{url: "cassandra://:hunter2@db/ks", want: "needs a username"},
		{url: "cassandra://me:hunter2@db", want: "keyspace"},
		{url: `cassandra://db/ks"hunter2`, want: "keyspace"},
		{url: base + "?password=hunter2", want: `unknown parameter "password"`},
		{url: base + "?dc=a&dc=b", want: "exactly one value"},
		{url: base + "?dc=a;tls=true", want: "joined by &"},
		{url: base + "?consistency=most", want: "LOCAL_QUORUM"},
		{url: base + "?consistency=any", want: "LOCAL_QUORUM"},
		{url: base + "?replication=0", want: "east:3,west:2"},
		{url: base + "?replication=3}", want: "east:3,west:2"},
		{url: base + "?tls=yes", want: "true or false"},
		{url: base + "?tls=false&server_name=db", want: "tls=false together"},
		{url: base + "?cert=c.pem", want: "both cert and key"},
		{url: base + "?ca=missing.pem", want: "missing.pem"},
		{url: base + "?ca=doc.go", want: "no PEM certificate"},
		{url: base, opts: Options{Password: "hunter2"}, want: "Options.Password"},
		{url: base + "?tls=true", opts: Options{TLS: new(tls.Config)}, want: "Options.TLS"},
		{url: base, opts: Options{Consistency: gocql.Consistency(gocql.Serial)}, want: "LOCAL_QUORUM"},
	} {
		config := newSettings(&c.opts)
		err := config.parseURL(c.url)
		if err == nil {
			err = config.finish()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", c.url, err, c.want)
		}
	}
}
