package cassandra

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gocql/gocql"
)

// No error here quotes the URL: when it is malformed, any part may be the password.

var (
	hostName   = regexp.MustCompile(`^[\w.-]+$`)
	parameters = []string{"dc", "consistency", "replication", "tls", "ca", "cert", "key", "server_name"}

	errEscape = errors.New("the URL's username and password must have / ? # and % percent-encoded, and its parameters @")
)

// parseURL takes the authority apart by hand, since net/url allows only one host.
func (s *settings) parseURL(location string) error {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(location), "://")
	if !strings.EqualFold(scheme, "cassandra") {
		return errors.New("the URL must look like cassandra://host1,host2:9042/keyspace")
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if err := s.parseUser(rest[:at]); err != nil {
			return err
		}
		rest = rest[at+1:]
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, keyspace, _ := strings.Cut(rest, "/")
	s.keyspace = strings.TrimSuffix(keyspace, "/")
	return cmp.Or(s.parseHosts(hosts), s.parseQuery(query))
}

func (s *settings) parseUser(userinfo string) error {
	rawName, rawPassword, _ := strings.Cut(userinfo, ":")
	name, nameErr := url.PathUnescape(rawName)
	password, passwordErr := url.PathUnescape(rawPassword)
	if nameErr != nil || passwordErr != nil || strings.ContainsAny(userinfo, "/?#") {
		return errEscape
	}
	return cmp.Or(merge("Username", &s.Username, name), merge("Password", &s.Password, password))
}

func (s *settings) parseHosts(list string) error {
	s.port = 9042
	for i, entry := range strings.Split(list, ",") {
		entry = strings.TrimSpace(entry)
		host, port, err := net.SplitHostPort(entry)
		if err != nil {
			entry = strings.Trim(entry, "[]")
			host = entry
		} else if number, err := strconv.ParseUint(port, 10, 16); err == nil && number > 0 {
			s.port = int(number)
		} else {
			return fmt.Errorf("the port of host %d in the URL is not a number from 1 to 65535", i+1)
		}
		if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
			return fmt.Errorf("host %d in the URL is missing, or is neither a name nor an address", i+1)
		}
		s.hosts = append(s.hosts, entry)
	}
	return nil
}

func (s *settings) parseQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errors.New("the URL's parameters must be percent-encoded, and joined by &")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(parameters, name) {
			return fmt.Errorf("the URL has an unknown parameter %q; it takes %s", name, strings.Join(parameters, ", "))
		}
		if len(query[name]) > 1 || query.Get(name) == "" {
			return fmt.Errorf("the URL's parameter %q needs exactly one value", name)
		}
	}
	var consistency gocql.Consistency
	if name := query.Get("consistency"); name != "" {
		if consistency, err = gocql.ParseConsistencyWrapper(name); err != nil || consistency == gocql.Any {
			return fmt.Errorf("the URL's consistency must be one of %v", consistencies)
		}
	}
	config, err := parseTLS(query)
	return cmp.Or(err,
		merge("TLS", &s.TLS, config),
		merge("LocalDC", &s.LocalDC, query.Get("dc")),
		merge("Consistency", &s.Consistency, consistency),
		merge("Replication", &s.Replication, query.Get("replication")),
	)
}

func parseTLS(query url.Values) (*tls.Config, error) {
	implied := slices.ContainsFunc([]string{"ca", "cert", "key", "server_name"}, query.Has)
	on, err := strconv.ParseBool(cmp.Or(query.Get("tls"), strconv.FormatBool(implied)))
	switch {
	case err != nil:
		return nil, errors.New("the URL's tls must be true or false")
	case !on && implied:
		return nil, errors.New("the URL has tls=false together with ca, cert, key or server_name")
	case query.Has("cert") != query.Has("key"):
		return nil, errors.New("the URL needs both cert and key, or neither")
	case !on:
		return nil, nil
	}
	config := &tls.Config{ServerName: query.Get("server_name")}
	if query.Has("ca") {
		pem, err := os.ReadFile(query.Get("ca"))
		if err != nil {
			return nil, fmt.Errorf("the URL's ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("the URL's ca file holds no PEM certificate")
		}
	}
	if query.Has("cert") {
		pair, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return nil, fmt.Errorf("the URL's cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func merge[T comparable](name string, option *T, fromURL T) error {
	var unset T
	if *option != unset && fromURL != unset {
		return fmt.Errorf("the URL and Options.%s set the same thing; keep one", name)
	}
	*option = cmp.Or(*option, fromURL)
	return nil
}
