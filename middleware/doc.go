// Package middleware keeps a service answering while its backend is slow or
// down. It saves each good answer, and serves the last one when the backend
// fails. A healthy backend is always asked, except in Reversed mode.
//
// Open a store, make one [Cache] for it, and make one [Method] for each read
// that you want to protect. [Interval] is a method for ordered history, and
// [Batch] one for many ids at once. Packages httpclient and endpoint put the
// same engine behind an http.RoundTripper and a go-kit endpoint.
//
// # Guarantees
//
//  1. A fallback is a whole answer that the backend gave for this key and this
//     user, with every field exact.
//  2. The newest answer wins. Writes and deletes are ordered by when the backend
//     call began: at once in this process, and across instances once their
//     writes land, up to clock skew.
//  3. Age runs from the backend's answer. Serving an entry never renews it.
//  4. A store that is slow or down adds no wait to a good call, and memory stays
//     bounded.
//  5. Changing a returned value changes neither the store nor another caller's
//     value.
//  6. Keys and users are stored only as hashes, and are never logged or traced.
//  7. Each skipped write and unusable entry is counted in [Stats] by reason, and
//     logged once.
package middleware
