package sqlite

import "syscall"

// diskFree returns the bytes that this user may still write beside path, or zero if that is not known.
func diskFree(path string) int64 {
	var fs syscall.Statfs_t
	if syscall.Statfs(path, &fs) != nil {
		return 0
	}
	return int64(fs.Bavail) * int64(fs.Frsize) //nolint:unconvert // the types differ between processors
}
