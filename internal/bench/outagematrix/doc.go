// Package outagematrix puts lastgood and its peers through the same outages on
// loopback, and prints how many of the keys seen before each still answers.
//
//	go test -v ./outagematrix
package outagematrix
