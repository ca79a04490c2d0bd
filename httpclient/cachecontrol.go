package httpclient

import (
	"iter"
	"math"
	"strconv"
	"strings"
	"time"
)

// forever stands for no limit on age, and for a directive that is absent.
const forever = time.Duration(math.MaxInt64)

// maxDelta is what RFC 9111 has a cache use for a number of seconds that is too large.
const maxDelta = 1 << 31 * time.Second

// cacheControl holds the directives of RFC 9111 and RFC 5861 that bear on a fallback.
type cacheControl struct {
	noStore, noCache, private       bool
	mustRevalidate, proxyRevalidate bool
	// These are forever when absent.
	maxAge, sMaxAge, staleIfError, maxStale, minFresh time.Duration
	// withheld lists the headers named by no-cache="..." and private="...", forms that apply to those headers alone.
	withheld []string
}

func parseCacheControl(values []string) cacheControl {
	cc := cacheControl{maxAge: forever, sMaxAge: forever, staleIfError: forever, maxStale: forever, minFresh: forever}
	for directive := range listItems(values) {
		name, arg, _ := strings.Cut(directive, "=")
		name, arg = strings.ToLower(strings.TrimSpace(name)), strings.Trim(arg, "\" \t")
		if arg != "" && (name == "no-cache" || name == "private") {
			cc.withheld = append(cc.withheld, arg)
			continue
		}
		switch name {
		case "no-store":
			cc.noStore = true
		case "no-cache":
			cc.noCache = true
		case "private":
			cc.private = true
		case "must-revalidate":
			cc.mustRevalidate = true
		case "proxy-revalidate":
			cc.proxyRevalidate = true
		case "max-age":
			cc.maxAge = min(cc.maxAge, seconds(arg))
		case "s-maxage":
			cc.sMaxAge = min(cc.sMaxAge, seconds(arg))
		case "stale-if-error":
			cc.staleIfError = min(cc.staleIfError, seconds(arg))
		case "min-fresh":
			cc.minFresh = min(cc.minFresh, seconds(arg))
		case "max-stale":
			if arg == "" {
				cc.maxStale = min(cc.maxStale, maxDelta)
			} else {
				cc.maxStale = min(cc.maxStale, seconds(arg))
			}
		}
	}
	return cc
}

// seconds parses delta-seconds. What is malformed counts as zero, and what is too large as the largest value.
func seconds(s string) time.Duration {
	n, _ := strconv.ParseUint(s, 10, 31)
	return time.Duration(n) * time.Second
}

// listItems yields the members of a comma-separated header, keeping quoted
// strings whole.
func listItems(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rest := range values {
			for rest != "" {
				end := itemEnd(rest)
				if item := strings.TrimSpace(rest[:end]); item != "" && !yield(item) {
					return
				}
				rest = rest[min(end+1, len(rest)):]
			}
		}
	}
}

func itemEnd(s string) int {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '"':
			quoted = !quoted
		case s[i] == '\\' && quoted:
			i++
		case s[i] == ',' && !quoted:
			return i
		}
	}
	return len(s)
}

// listHas reports whether a comma-separated header has the token, in any case.
func listHas(values []string, token string) bool {
	for item := range listItems(values) {
		if strings.EqualFold(item, token) {
			return true
		}
	}
	return false
}
