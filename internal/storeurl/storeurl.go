// Package storeurl opens the store that a command-line argument names.
package storeurl

import (
	"errors"
	"regexp"
	"strings"

	"github.com/lastgood/lastgood/cassandra"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/postgres"
	"github.com/lastgood/lastgood/store/sqlite"
)

// urlLike matches a URL, and what is left of one after a slip of the hand: a
// scheme (one letter is a Windows drive), credentials, a port or a doubled slash.
// It also matches PostgreSQL's other form of address, "host=db password=...".
var urlLike = regexp.MustCompile(`^[^/\\]{2,}:|^[^/\\.]+//|^[^./\\][^:]+:.*@|^.:[^/\\].*@|://|` +
	`(^|\s)(host|hostaddr|dbname|user|password)\s*=`)

// Open opens a postgres:// or cassandra:// URL, or else the embedded store at a
// path. Unless create is set, a path must hold a store already. Opening a URL
// creates nothing.
func Open(pathOrURL string, create bool) (store.Store, error) {
	trimmed := strings.TrimSpace(pathOrURL)
	switch lower := strings.ToLower(trimmed); {
	case strings.HasPrefix(lower, "postgres://"), strings.HasPrefix(lower, "postgresql://"):
		return asStore(postgres.Open(trimmed, nil))
	case strings.HasPrefix(lower, "cassandra://"):
		return asStore(cassandra.Open(trimmed, nil))
	case urlLike.MatchString(trimmed):
		// The text may hold a password, so it is not repeated.
		return nil, errors.New("a store is a URL like postgres://user@host/database or cassandra://host:9042/keyspace, " +
			"or the path of a file; put ./ before a file's name that looks like a URL")
	default:
		return asStore(sqlite.Open(pathOrURL, &sqlite.Options{MustExist: !create}))
	}
}

// asStore keeps a nil pointer out of the interface.
func asStore[S store.Store](db S, err error) (store.Store, error) {
	if err != nil {
		return nil, err
	}
	return db, nil
}
