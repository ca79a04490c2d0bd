package httpclient

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/middleware"
)

const (
	// DefaultMaxBodyBytes is the default of [Options.MaxBodyBytes].
	DefaultMaxBodyBytes = 4 << 20
	// bodyLimit leaves room for the headers within codec.MaxValueBytes.
	bodyLimit = 8 << 20
	// maxReadBody is the largest request body that becomes part of a key.
	maxReadBody = 512 << 10
)

// Options configures a [Transport]. A zero field means its default.
type Options struct {
	// IgnoreNoStore saves and serves a response even if its Cache-Control says
	// no-store, no-cache, must-revalidate, proxy-revalidate or s-maxage. Set it for
	// a backend that sends these on everything, as Spring Security does. It does
	// not lift private, stale-if-error or Vary, nor a request's directives.
	IgnoreNoStore bool

	// IgnoreHeaders names more request headers to leave out of the key, such as a
	// nonce or a signature. Requests that differ only in these are given each
	// other's answers, so never list one that says who is asking.
	IgnoreHeaders []string

	// SaveHeaders names more response headers to store, such as X-Total-Count.
	SaveHeaders []string

	// IsRead opts in requests other than GET that only read, such as a search or a
	// GraphQL query by POST. Their body, up to 512 KiB, becomes part of the key. It
	// must be false for anything that changes state, or a failed change would be
	// answered with an earlier success. It must not read req.Body, and is not asked
	// about PUT, PATCH or DELETE.
	IsRead func(req *http.Request) bool

	// Bypass picks reads that go straight to the inner transport, with no timeout,
	// breaker or fallback: long polls, and streams that their type does not reveal.
	Bypass func(req *http.Request) bool

	// Classify overrules what a response's status means, for a backend that sends
	// errors with 200 or refusals with 500. It returns [middleware.OutcomeUnknown]
	// to agree with the status. The body is nil if it could not be read whole. It
	// must not read resp.Body, nor change or keep body.
	Classify func(resp *http.Response, body []byte) middleware.Outcome

	// MaxBodyBytes is the largest response body that is saved, at most 8 MiB. A
	// larger one is passed on as it arrives. The default is 4 MiB.
	MaxBodyBytes int

	// MaxBodyTime is how long after its first byte a body is held back in order to
	// save it. One that is still arriving is passed on. The default is 1 second.
	MaxBodyTime time.Duration

	// Timeout bounds the wait for a response and for the part of its body that is
	// held back. It does not apply to a body once that is passed on. It is
	// shortened to end before the caller's deadline or http.Client.Timeout. The
	// default is 5 seconds.
	Timeout time.Duration

	// These are as in [middleware.MethodOptions].
	SoftTimeout  time.Duration // serve the stored answer after this long; off by default
	Retention    time.Duration // how long an answer is kept; 30 days by default
	MaxAge       time.Duration // the oldest answer that is served; Retention by default
	RefreshAfter time.Duration // the age at which a Reversed hit is refreshed; off by default
	Table        string        // the transport's name by default

	// Breaker configures each host's breaker.
	Breaker *breaker.Options

	// MaxHosts bounds the number of breakers. Past it, the host that was used
	// longest ago starts afresh. The default is 1024.
	MaxHosts int
}

var headerName = regexp.MustCompile("^[\\w!#$%&'+.^`|~-]+$")

// resolve checks the options and returns a copy with the defaults filled in.
func (o *Options) resolve() (Options, error) {
	var r Options
	if o != nil {
		r = *o
	}
	var errs []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			errs = append(errs, fmt.Errorf("httpclient: Options."+format, args...))
		}
	}
	refuse(r.MaxBodyBytes < 0 || r.MaxBodyBytes > bodyLimit, "MaxBodyBytes is %d: use up to 8<<20, or 0 for the default", r.MaxBodyBytes)
	refuse(r.MaxBodyTime < 0, "MaxBodyTime is %v: use a positive duration, or 0 for the default", r.MaxBodyTime)
	const notAName = "has %q: give one whole header name for each element, with no wildcard"
	for _, name := range r.IgnoreHeaders {
		refuse(!headerName.MatchString(name), "IgnoreHeaders "+notAName, name)
	}
	for _, name := range r.SaveHeaders {
		refuse(!headerName.MatchString(name), "SaveHeaders "+notAName, name)
		switch name = http.CanonicalHeaderKey(name); name {
		case "Set-Cookie", "Set-Cookie2":
			refuse(true, "SaveHeaders has %s: remove it, since a replayed cookie could hand out an old session", name)
		case "Content-Length", "Cache-Status":
			refuse(true, "SaveHeaders has %s: remove it, since every fallback is given its own", name)
		}
	}
	r.MaxBodyBytes = cmp.Or(r.MaxBodyBytes, DefaultMaxBodyBytes)
	r.MaxBodyTime = cmp.Or(r.MaxBodyTime, time.Second)
	return r, errors.Join(errs...)
}
