// Package faults holds the tests that put real stores through real faults:
// killed processes, full disks, damaged bytes, stalled networks, clocks that
// step back, and inputs past each limit. It has no API.
//
// The soak runs only on demand:
//
//	go test ./internal/testing/faults -run Soak -soak 10m -timeout 20m -v
package faults
