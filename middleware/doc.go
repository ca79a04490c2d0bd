// Package middleware keeps a service answering while its backend is slow or
// down. It saves each good answer, and serves the last one when the backend
// fails. A backend that keeps up is always asked, except in Reversed mode.
//
// Open a store, make one [Cache] for it, and make one [Method] for each read
// that you want to protect. [Interval] is a method for ordered history, and
// [Batch] one for many ids at once. Packages httpclient, grpcclient, sqlclient and
// endpoint put the same engine behind a protocol, through an [Adapter].
//
// A fallback is a whole answer that the backend gave for this key and this user,
// with its true age. docs/guarantees.md has all that is promised.
package middleware
