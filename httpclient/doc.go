// Package httpclient keeps an [net/http.Client] answering while its backend is slow or down.
//
// A [Transport] sends every request to the backend and saves each good answer to a read. When the backend refuses the
// connection, times out, answers 5xx or 429, cuts or stalls its body, or is replaced by a maintenance page, the caller
// gets the last good answer instead. That response has Age and Cache-Status headers, and [ResultOf] reports it.
//
// An answer is served only for the same URL, Host and request headers, apart from a short list that includes trace
// headers and User-Agent. So a header that is different on every request must be named in [Options.IgnoreHeaders].
//
// Cache-Control is honoured. If the backend sends no-store on everything, as Spring Security does, set
// [Options.IgnoreNoStore].
//
// [BreakerTransport] is the circuit breaker alone.
package httpclient
