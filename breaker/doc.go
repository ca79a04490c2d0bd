// Package breaker is a circuit breaker: it stops calls to a failing backend,
// and finds out with one probe at a time when the backend is back.
//
// Left alone, a [Breaker] moves between [Closed], [Open] and [HalfOpen]. It
// trips on a run of failures, on the failure rate over a window, or optionally
// on the rate of slow calls. [Breaker.Set] holds it in [Open], [Forced] or
// [Reversed] by hand.
//
// Use [Do] to guard a function, or [Breaker.Allow] to judge each call yourself.
// While the circuit is closed, a successful call takes no lock, allocates
// nothing and does not read the clock; only the first success in each tenth of
// the window does more, to set a timer.
package breaker
