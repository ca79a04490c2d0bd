package classify

import "net/http"

// Status classifies an HTTP status. The header, which may be nil, tells a 403
// that is a rate limit from one that forbids. A code outside 100 to 599 is
// Unknown.
func Status(code int, header http.Header) Outcome {
	switch {
	case code >= 200 && code <= 299:
		return Good
	case code < 100 || code > 599:
		return Unknown
	case code >= 500, code == http.StatusRequestTimeout:
		return Outage
	case code == http.StatusTooManyRequests, code == http.StatusForbidden && rateLimited(header):
		return Throttled
	case Forbids(code), code == http.StatusNotFound, code == http.StatusGone:
		return Gone
	}
	return Rejected
}

// Forbids reports whether an HTTP status that is Gone refuses access, as opposed
// to finding nothing.
func Forbids(code int) bool {
	return code == http.StatusForbidden || code == http.StatusUnavailableForLegalReasons
}

func rateLimited(h http.Header) bool {
	return h.Get("Retry-After") != "" || h.Get("X-Ratelimit-Remaining") == "0" || h.Get("Ratelimit-Remaining") == "0"
}

// The gRPC status codes that are not Rejected.
const (
	grpcOK                = 0
	grpcCanceled          = 1
	grpcUnknown           = 2
	grpcDeadlineExceeded  = 4
	grpcNotFound          = 5
	grpcPermissionDenied  = 7
	grpcResourceExhausted = 8
	grpcInternal          = 13
	grpcUnavailable       = 14
)

func grpcStatus(code int) Outcome {
	switch code {
	case grpcOK:
		return Unknown
	// A caller's own cancellation is judged by its context, before this. Any
	// other Canceled is a closing connection or a server that gave up.
	case grpcCanceled, grpcUnknown, grpcDeadlineExceeded, grpcInternal, grpcUnavailable:
		return Outage
	case grpcResourceExhausted:
		return Throttled
	case grpcNotFound, grpcPermissionDenied:
		return Gone
	}
	return Rejected
}

func sqlState(state string) Outcome {
	if len(state) != 5 {
		return Unknown
	}
	if state == "42501" { // insufficient privilege
		return Gone
	}
	switch state[:2] {
	case "00":
		return Unknown
	case "08", "53", "57", "58": // connection, resources, operator intervention, system
		return Outage
	}
	return Rejected
}

// awsThrottled reports whether an AWS error code is a rate limit. Many of its
// services send these with status 400.
func awsThrottled(code string) bool {
	switch code {
	case "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled", "RequestThrottledException",
		"TooManyRequestsException", "ProvisionedThroughputExceededException", "RequestLimitExceeded", "SlowDown":
		return true
	}
	return false
}
