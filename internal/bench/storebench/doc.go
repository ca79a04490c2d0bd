// Package storebench measures the PostgreSQL store beside hand-written pgx, on a
// server of its own with default settings, and the rate at which the embedded
// store takes new answers. All answers are about 1 KB, and no LRU tier is on.
package storebench
