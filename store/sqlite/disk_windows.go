package sqlite

import (
	"path/filepath"

	"golang.org/x/sys/windows"
)

// diskFree returns the bytes that this user may still write beside path, or zero if that is not known.
func diskFree(path string) int64 {
	var free uint64
	folder, err := windows.UTF16PtrFromString(filepath.Dir(path) + `\`)
	if err != nil || windows.GetDiskFreeSpaceEx(folder, &free, nil, nil) != nil {
		return 0
	}
	return int64(free)
}
