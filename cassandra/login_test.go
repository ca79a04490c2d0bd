package cassandra

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/gocql/gocql"

	"github.com/lastgood/lastgood/internal/testing/testrig"
)

// challenger is a node that gets as far as the login. It names its authenticator,
// passes on the client's answer, and challenges it again.
func challenger(t *testing.T, class string, answers chan<- string) (address string) {
	const options, startup, authResponse, supported, authenticate, authChallenge = 0x05, 0x01, 0x0f, 0x06, 0x03, 0x0e
	listener := testrig.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(conn net.Conn) {
		defer conn.Close() //nolint:errcheck // the client has left
		for header := make([]byte, 9); ; {
			if _, err := io.ReadFull(conn, header); err != nil {
				return
			}
			body := make([]byte, binary.BigEndian.Uint32(header[5:]))
			if _, err := io.ReadFull(conn, body); err != nil {
				return
			}
			switch header[4] {
			case options:
				header[4], body = supported, []byte{0, 0}
			case startup:
				header[4], body = authenticate, append([]byte{0, byte(len(class))}, class...)
			case authResponse:
				answers <- string(body[4:])
				header[4], body = authChallenge, []byte{0, 0, 0, 0}
			}
			header[0] |= 0x80
			binary.BigEndian.PutUint32(header[5:], uint32(len(body)))
			_, _ = conn.Write(append(header[:9:9], body...))
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func TestEveryAuthenticatorIsAnswered(t *testing.T) {
	const again = "more than a password"
	for _, c := range []struct{ class, user, answer, err string }{
		{"com.instaclustr.cassandra.ldap.LDAPAuthenticator", "ann:secret@", "\x00ann\x00secret", again},
		{"org.apache.cassandra.auth.MutualTlsWithPasswordFallbackAuthenticator", "ann:secret@", "\x00ann\x00secret", again},
		{"org.apache.cassandra.auth.MutualTlsAuthenticator", "", "\x00\x00", again},
		{"org.apache.cassandra.auth.PasswordAuthenticator", "", "", "needs a username and a password"},
	} {
		answers := make(chan string, 100)
		db := testrig.Must(Open("cassandra://"+c.user+challenger(t, c.class, answers)+"/bank", nil))
		_, err := db.Schema(t.Context())
		testrig.Check(t, db.Close())
		answer := ""
		if len(answers) > 0 {
			answer = <-answers
		}
		if answer != c.answer || err == nil || !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s was answered %q, with error %v; want %q and %q", c.class, answer, err, c.answer, c.err)
		}
	}
}

// inquisitive asks a query for more than its key, as ScyllaDB's policy does.
type inquisitive struct {
	gocql.HostSelectionPolicy
	contexts []context.Context
}

func (p *inquisitive) Pick(query gocql.ExecutableQuery) gocql.NextHost {
	p.contexts = append(p.contexts, query.Context())
	return func() gocql.SelectedHost { return nil }
}

func TestThePolicyIsGivenWholeQueries(t *testing.T) {
	policy := new(inquisitive)
	r := &router{HostSelectionPolicy: policy, blank: new(gocql.Query)}
	r.Pick(new(gocql.Query).WithContext(t.Context()))
	r.owner([]byte("partition"))
	if len(policy.contexts) != 2 || policy.contexts[0] != t.Context() {
		t.Errorf("the policy saw %v", policy.contexts)
	}
}
