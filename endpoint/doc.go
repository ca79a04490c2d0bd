// Package endpoint puts a fallback, or a breaker alone, in a go-kit endpoint chain.
//
// Put [Middleware] outermost, then rate limiters, then retries and the load
// balancer, then the client. It then falls back only when the retries have
// failed, and the breaker counts each call once.
//
// Both middlewares know go-kit's ways of failing. A response that is an
// endpoint.Failer, or that has an error in an exported field, is never saved. An
// lb.RetryError is judged by its last attempt unless the backend refused an
// earlier one, and ratelimit.ErrLimited is throttling.
//
// docs/go-kit.md has the details.
package endpoint
