package cassandra

import (
	"errors"
	"regexp"

	"github.com/gocql/gocql"
)

// login answers any authenticator of the server with a username and a password,
// as the Java and Python drivers do. The driver's own refuses a class that is not
// on its list, such as those for LDAP and mutual TLS. The list protects nothing,
// since a server can give any name.
type login struct{ username, password string }

// byCertificate matches the authenticators that take the role from the client's
// certificate, and ignore what it answers.
var byCertificate = regexp.MustCompile(`MutualTls|Certificate`)

// Challenge implements [gocql.Authenticator]. Its answer is SASL PLAIN (RFC 4616).
func (l login) Challenge(class []byte) ([]byte, gocql.Authenticator, error) {
	if l.username == "" && !byCertificate.Match(class) {
		return nil, nil, errors.New("authentication required")
	}
	return []byte("\x00" + l.username + "\x00" + l.password), answered{}, nil
}

// Success implements [gocql.Authenticator].
func (login) Success([]byte) error { return nil }

// answered follows login. With nil in its place, a second challenge would make the driver panic.
type answered struct{ login }

func (answered) Challenge([]byte) ([]byte, gocql.Authenticator, error) {
	return nil, nil, errors.New("the cluster wants more than a password, as Kerberos does; set an Authenticator in Options.Configure")
}
