// Package otel reports a cache's calls to OpenTelemetry, as spans and metrics.
//
// Each call is an INTERNAL span named "lastgood METHOD", whose lastgood.origin
// says who answered: the backend, the fallback or nobody. It is the parent of
// the backend's and the store's spans. A fallback is not an error, so alert on
// lastgood.calls rather than on span status. docs/telemetry.md lists the
// attributes and metrics, with alert rules.
//
// Nothing that is recorded holds a key, a user, a URL or the text of an error.
// The package imports only the OpenTelemetry API; the application sets up the SDK.
package otel
