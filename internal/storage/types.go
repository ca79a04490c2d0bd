package storage

import (
	"time"

	"github.com/lastgood/lastgood/internal/storage/cell"
	"github.com/lastgood/lastgood/internal/storage/fleet"
	"github.com/lastgood/lastgood/internal/storage/readiness"
)

// The types of the parts that a caller needs.
//
//nolint:revive // each is documented in its part
type (
	Time         = cell.Time
	Stamp        = cell.Stamp
	ID           = cell.ID
	Address      = cell.Address
	Record       = cell.Record
	Change       = cell.Change
	Directive    = fleet.Directive
	Registration = fleet.Registration
	Sample       = readiness.Sample
	Readiness    = readiness.Report
)

const (
	// NoVariant is the resourceEnd of a key that has no variant.
	NoVariant = cell.NoVariant
	// MaxRetention is the longest that any answer is kept.
	MaxRetention = cell.MaxRetention
	// MinSecretBytes is the length of the shortest secret.
	MinSecretBytes = 16
)

// TimeOf converts t to the cache's unit.
func TimeOf(t time.Time) Time { return cell.TimeOf(t) }
