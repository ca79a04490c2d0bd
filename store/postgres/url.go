package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// No error here quotes the URL: when it is malformed, any part may be the password.

var errEscape = errors.New("the URL's user and password must have / ? # and % percent-encoded, and its other parts @")

// parseURL returns the pool's settings, and moves the URL's schema and password
// into opts. The driver never sees the password as text that it might quote.
func parseURL(location string, opts *Options) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(location), "://")
	if !strings.EqualFold(scheme, "postgres") && !strings.EqualFold(scheme, "postgresql") {
		return nil, errors.New("the URL must look like postgres://user@host:5432/database")
	}
	user := ""
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		name, err := takeUser(rest[:at], opts)
		if err != nil {
			return nil, err
		}
		user, rest = url.User(name).String()+"@", rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	parameters, err := takeParameters(query, opts)
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig("postgres://" + user + rest + "?" + parameters)
	if err != nil {
		// The driver's text is "cannot parse `URL`: cause".
		text := err.Error()
		return nil, fmt.Errorf("the URL is not valid: %s", strings.TrimLeft(text[strings.LastIndex(text, "`: ")+1:], ": "))
	}
	conn := config.ConnConfig
	conn.Password = cmp.Or(opts.Password, conn.Password)
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 5*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "lastgood")
	if conn.ValidateConnect == nil {
		// A standby may still have what the primary has deleted.
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}
	boundDeadConnections(config)
	return config, nil
}

// boundDeadConnections is for a failover, after which the pool's connections lead
// to a machine that is gone. The driver would keep each one's place for 15 seconds,
// while it dialled that machine to cancel the query and waited for its goodbye.
func boundDeadConnections(config *pgxpool.Config) {
	config.PingTimeout = cmp.Or(config.PingTimeout, 2*time.Second)
	config.ConnConfig.DialFunc = (&net.Dialer{Timeout: config.ConnConfig.ConnectTimeout}).DialContext
	config.BeforeClose = func(conn *pgx.Conn) {
		socket := conn.PgConn().Conn()
		time.AfterFunc(time.Second, func() { _ = socket.Close() })
	}
}

func takeUser(userinfo string, opts *Options) (name string, err error) {
	rawName, rawPassword, _ := strings.Cut(userinfo, ":")
	name, nameErr := url.PathUnescape(rawName)
	password, passwordErr := url.PathUnescape(rawPassword)
	if nameErr != nil || passwordErr != nil || strings.ContainsAny(userinfo, "/?#") {
		return "", errEscape
	}
	return name, setOnce("Password", &opts.Password, password)
}

// takeParameters returns those that are for the driver, as they were written.
func takeParameters(query string, opts *Options) (string, error) {
	var kept []string
	sized := false
	for pair := range strings.SplitSeq(query, "&") {
		rawName, rawValue, hasValue := strings.Cut(pair, "=")
		name, nameErr := url.PathUnescape(rawName)
		value, err := url.PathUnescape(rawValue)
		switch {
		case pair == "":
			continue
		case nameErr != nil || err != nil || !hasValue:
			err = errors.New("the URL's parameters must be name=value, percent-encoded, and joined by &")
		case name == "schema":
			err = setOnce("Schema", &opts.Schema, value)
		case name == "password":
			err = setOnce("Password", &opts.Password, value)
		default:
			kept, sized = append(kept, pair), sized || name == "pool_max_conns"
		}
		if err != nil {
			return "", err
		}
	}
	if !sized {
		// The driver's default is one for each CPU of the host, in each instance.
		kept = append(kept, "pool_max_conns=8")
	}
	return strings.Join(kept, "&"), nil
}

func setOnce(name string, option *string, fromURL string) error {
	if *option != "" && fromURL != "" {
		return fmt.Errorf("the %s is set twice, in the URL or in Options.%s; keep one", strings.ToLower(name), name)
	}
	*option = cmp.Or(*option, fromURL)
	return nil
}
