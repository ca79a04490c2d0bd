package middleware

import (
	"context"
	"errors"
)

// A Scope says who may be given a stored answer. It is required because a
// fallback skips the backend's authorisation: the key is the only access control.
type Scope struct {
	shared bool
	user   func(context.Context) string
}

// Shared is the scope of an answer that depends on the arguments alone. Anyone
// who passes the same arguments may be given it.
func Shared() Scope { return Scope{shared: true} }

// PerUser is the scope of an answer that also depends on who asks. user returns
// a stable id from the call's context; when it is empty, nothing is saved or served.
func PerUser(user func(context.Context) string) Scope { return Scope{user: user} }

var (
	errNoScope = errors.New("it has no scope; pass middleware.Shared(), or middleware.PerUser with a func that is not nil")
	errNoUser  = errors.New("the func given to PerUser found no user in the context")
)

// who returns the user of a call, which is empty in a shared scope.
func (s Scope) who(ctx context.Context) (string, error) {
	if s.shared {
		return "", nil
	}
	if user := s.user(ctx); user != "" {
		return user, nil
	}
	return "", errNoUser
}
