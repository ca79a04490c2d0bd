package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

// The SQLSTATE codes that the store acts on.
const (
	dataExceptionClass  = "22"
	readOnlyTransaction = "25006"
	noSuchStatement     = "26000"
	noSuchSchema        = "3F000"
	noPrivilege         = "42501"
	duplicateStatement  = "42P05"
	duplicateTable      = "42P07"
	noSuchTable         = "42P01"
	leaseLost           = "LG001" // raised by fenceSQL
)

// errNotSetUp is not [store.ErrNoTable], which says that one table holds nothing.
// The next call reads the schema, and finds out which tables are left.
var errNotSetUp = errors.New("the store's tables are missing")

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}

// failedLogin matches the words of PostgreSQL and of PgBouncer. The server repeats
// the user's name, which some make their password too.
var failedLogin = regexp.MustCompile(`(?i)authentication failed|SQLSTATE 28P01`)

// explain turns an error of the driver into one of the contract, with its fix. It
// keeps only text, since the driver's errors hold the password and rows' keys.
func (s *Store) explain(ctx context.Context, err error) error {
	if reason := s.usable(ctx); reason != nil {
		return fmt.Errorf("postgres: %w", reason)
	}
	if failure, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return fmt.Errorf("postgres: cannot connect to %s:%d: %s", failure.Config.Host, failure.Config.Port, explainConnect(failure))
	}
	text := err.Error()
	switch code := sqlState(err); {
	case code == leaseLost:
		return storeutil.ErrUnlocked
	case code == noSuchTable || code == noSuchSchema:
		s.tables.Store(nil)
		return fmt.Errorf("postgres: %w: %s", errNotSetUp, text)
	case code == noPrivilege:
		return fmt.Errorf("postgres: %s; the role needs GRANT USAGE ON SCHEMA %[2]s and GRANT SELECT, INSERT, UPDATE, DELETE "+
			"ON ALL TABLES IN SCHEMA %[2]s, and to set the store up, CREATE on that schema or on the database", text, s.schema)
	case code == duplicateTable:
		return fmt.Errorf("postgres: %s; schema %s has tables that are not lastgood's, so name another", text, s.schema)
	case strings.HasPrefix(code, dataExceptionClass):
		return fmt.Errorf("postgres: %w: %s", store.ErrInvalid, text)
	}
	return errors.New("postgres: " + text)
}

func explainConnect(failure *pgconn.ConnectError) string {
	// With sslmode=prefer, each host has a line for each of its two attempts.
	text := strings.ReplaceAll(failure.Unwrap().Error(), "\n", "; ")
	if failedLogin.MatchString(text) {
		return "the user or the password is wrong"
	}
	if password := failure.Config.Password; password != "" {
		text = strings.ReplaceAll(text, `"`+password+`"`, `"..."`)
	}
	switch {
	case strings.Contains(text, "x509:"):
		return text + "; check sslrootcert and the host's name"
	case strings.Contains(text, "refused TLS"):
		return text + "; check sslmode, and that the server has ssl = on"
	}
	return text
}
