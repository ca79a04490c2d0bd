// Package user has a name that arguments like to have, and directives of its own.
package user

import "context"

type ID int64

// String hides the id, so it must not be what identifies a user.
func (ID) String() string { return "****" }

type Profile struct{ Name string }

type Directory interface {
	// Profile has prose before its directive.
	//
	//lastgood:read user=user
	Profile(ctx context.Context, user ID) (*Profile, error)

	Rename(ctx context.Context, user ID, name string) error //lastgood:outdates Profile
}
