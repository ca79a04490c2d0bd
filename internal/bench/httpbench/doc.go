// Package httpbench measures httpclient beside gregjones/httpcache.
//
// Both sides get the same requests and responses, run under a timeout, and have
// each body copied out in full. Callers have a cancellable context, which the backend
// watches, and answers change with each call and have no declared length. lastgood runs on the embedded store, and the time
// includes flushing its writes.
//
//	go test -bench . ./httpbench
package httpbench
