// Package callbench measures the breaker and wrapped calls beside their peers.
//
// The backend answers in process, so that only the wrapping is measured. Both
// sides set a timeout and hand each caller a private copy. lastgood runs on the
// embedded store, and its time includes flushing its writes.
package callbench
