//go:build !(linux || darwin || freebsd || windows)

package sqlite

// diskFree is not known on this system, so only [Options.MaxBytes] limits a store.
func diskFree(string) int64 { return 0 }
