//go:build unix

// Package measure holds what the benchmarks have in common.
package measure

import (
	"syscall"
	"testing"
)

// CPU reports, when stop is called, the processor time of the whole process,
// which counts the background writer and the garbage collector too.
func CPU(b *testing.B) (stop func()) {
	used := func() int64 {
		var u syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
			b.Fatal(err)
		}
		return u.Utime.Nano() + u.Stime.Nano()
	}
	before := used()
	return func() { b.ReportMetric(float64(used()-before)/float64(b.N), "cpu-ns/op") }
}
