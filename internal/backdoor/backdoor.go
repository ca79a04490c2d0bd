// Package backdoor lets lastgoodtest reach what package middleware does not
// export. Being internal, it is closed to other modules.
package backdoor

import "github.com/lastgood/lastgood/internal/storage"

// Storage returns the storage of a *middleware.Cache. Package middleware sets it.
var Storage func(cache any) *storage.Storage
