// Package outagematrix puts lastgood and its peers through the faults that need a real socket or a disk, such as a
// cut body or a restart, and prints how many of the keys seen before each still answers. Package incidents has the
// faults that unfold over time.
//
//	go test -v ./outagematrix
package outagematrix
