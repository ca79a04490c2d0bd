// Package iface holds the plumbing that the code from "lastgood gen" calls, so
// that each generated file stays short. Programs rarely import it themselves.
//
// It names and configures the methods of one interface, gives a batch further
// arguments, and deletes the answers that a write outdates. Falling back is the
// work of package middleware.
package iface
