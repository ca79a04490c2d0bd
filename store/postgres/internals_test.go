package postgres

import "context"

// Sweep runs a round of clean-up now.
func (s *Store) Sweep(ctx context.Context) error { return s.sweep(ctx) }
