package middleware

import (
	"context"
	"errors"
	"fmt"
)

// A Scope says who may be given a stored answer. It is required because a
// fallback skips the backend's authorisation: the key is the only access control.
type Scope struct {
	shared  bool
	user    func(context.Context) string
	keyUser any // a func(K) string
}

// Shared is the scope of an answer that depends on the arguments alone. Anyone
// who passes the same arguments may be given it.
func Shared() Scope { return Scope{shared: true} }

// PerUser is the scope of an answer that also depends on who asks. user returns
// a stable id from the call's context; when it is empty, nothing is saved or served.
func PerUser(user func(context.Context) string) Scope { return Scope{user: user} }

// PerUserKey is PerUser for a method whose key names the user. K must be the
// method's key type, or a batch's id type.
func PerUserKey[K any](user func(K) string) Scope {
	if user == nil {
		return Scope{}
	}
	return Scope{keyUser: user, user: func(ctx context.Context) string {
		named, _ := ctx.Value(asUserKey{}).(string)
		return named
	}}
}

type asUserKey struct{}

// AsUser names the user for ForgetUser on a [PerUserKey] method, which has no key
// to take one from. It has no effect on calls.
func AsUser(ctx context.Context, user string) context.Context {
	return context.WithValue(ctx, asUserKey{}, user)
}

// ErrNoUser is the error for forgetting or reading a user's answer with no user.
var ErrNoUser = errors.New("the scope is per user, and its func found no user")

// checkScope returns the func of a PerUserKey scope, or nil for another.
func checkScope[K any](s Scope) (func(K) string, error) {
	if !s.shared && s.user == nil {
		return nil, errors.New("it has no scope; pass middleware.Shared(), or middleware.PerUser with a func that is not nil")
	}
	keyUser, ok := s.keyUser.(func(K) string)
	if !ok && s.keyUser != nil {
		return nil, fmt.Errorf("PerUserKey was given a %T, but the method needs a %T", s.keyUser, keyUser)
	}
	return keyUser, nil
}

// userOf returns the user of a call, which is empty in a shared scope.
func (b *base[K, S]) userOf(ctx context.Context, key *K) (string, error) {
	if b.keyUser == nil {
		return b.scope.who(ctx)
	}
	if user := b.keyUser(*key); user != "" {
		return user, nil
	}
	return "", ErrNoUser
}

// who returns the user in ctx, which is empty in a shared scope.
func (s Scope) who(ctx context.Context) (string, error) {
	if s.shared {
		return "", nil
	}
	if user := s.user(ctx); user != "" {
		return user, nil
	}
	return "", ErrNoUser
}
