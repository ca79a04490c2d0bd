package classify

import (
	"net/http"
	"slices"
	"strings"
)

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

// httpStatus classifies the status that an error carries.
func httpStatus(code int, header http.Header) evidence {
	outcome := Status(code, header)
	if outcome == Good || outcome == Unknown { // a call can fail after a 200, on a cut or malformed body
		return evidence{}
	}
	return evidence{Finding{Outcome: outcome, Kind: KindServer, Forbidden: outcome == Gone && Forbids(code)}, byType}
}

type rpcMeaning struct {
	name    string
	meaning evidence
}

// rpcCodes are gRPC's codes by number, which Connect and Twirp share by name.
var rpcCodes = []rpcMeaning{
	{"ok", evidence{}},
	// A caller's own cancellation is judged by its context, before this. Any
	// other is a closing connection or a server that gave up.
	{"canceled", outage},
	{"unknown", unexplained},
	{"invalidargument", rejected},
	{"deadlineexceeded", outage},
	{"notfound", missing},
	{"alreadyexists", rejected},
	{"permissiondenied", forbidden},
	{"resourceexhausted", throttled},
	{"failedprecondition", rejected},
	{"aborted", outage}, // a conflict of transactions, like SQLSTATE 40001
	{"outofrange", rejected},
	{"unimplemented", rejected},
	{"internal", outage},
	{"unavailable", outage},
	{"dataloss", outage},
	{"unauthenticated", badLogin},
}

func grpcCode(code int) evidence {
	if code < 0 || code >= len(rpcCodes) {
		return rejected
	}
	return rpcCodes[code].meaning
}

// rpcCode takes a squashed name.
func rpcCode(name string) evidence {
	if name == "malformed" || name == "badroute" { // Twirp's own
		return rejected
	}
	if i := slices.IndexFunc(rpcCodes, func(c rpcMeaning) bool { return c.name == name }); i >= 0 {
		return rpcCodes[i].meaning
	}
	return evidence{}
}

// serviceCode classifies a service's own code, squashed. It often says more than
// the status beside it: AWS sends throttling, denial and absence all as 400, and
// Google sends its rate limits as 403.
func serviceCode(name string, status int) evidence {
	if name == "" {
		return evidence{}
	}
	name = strings.TrimSuffix(strings.TrimSuffix(name, "exception"), "fault")
	switch name {
	case "provisionedthroughputexceeded", "requestlimitexceeded", "bandwidthlimitexceeded", "limitexceeded",
		"transactioninprogress", "priorrequestnotcomplete", "slowdown":
		return throttled.as(byCause)
	case "requesttimeout", "responsetimeout", "requesterror":
		return outage.as(byName)
	case "expiredtoken", "requestexpired", "requesttimetooskewed", "invalidaccesskeyid", "invalidclienttokenid",
		"signaturedoesnotmatch", "invalidsignature", "unrecognizedclient", "authenticationfailed":
		return badLogin.as(byName)
	case "nocredentialproviders", "ec2rolerequesterror", "ec2metadataerror": // it could not fetch its own
		return outage.as(byCause)
	case "webidentityerr":
		return badLogin.as(byName)
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switch {
	case has("throttl", "ratelimit", "toomanyrequests"),
		status == http.StatusForbidden && has("limitexceeded", "quotaexceeded"):
		return throttled.as(byCause)
	case has("accessdenied", "permissiondenied", "forbidden", "notauthorized", "unauthorizedoperation"):
		return forbidden.as(byName)
	case has("notfound", "nosuch", "notexist", "nonexistent") && name != "enotfound" && !has("nosuchhost", "hostnotfound"):
		return missing.as(byName)
	}
	return evidence{}
}
