package httpclient

import (
	"net/http"
	"strings"
	"time"
)

// freshness is what a response's headers say about how long it may be served (RFC 9111, section 4.2).
type freshness struct {
	*cacheControl
	shared   bool          // the directives for shared caches apply
	explicit bool          // the response states a lifetime
	lifetime time.Duration // zero unless explicit
}

// freshnessOf reads the headers of a response that is age old.
func (t *Transport) freshnessOf(h http.Header, age time.Duration) freshness {
	f := freshness{cacheControl: t.cacheControlOf(h["Cache-Control"]), explicit: true}
	// A private response is stored only for one user or credential, which makes this a private cache.
	f.shared = !t.keyer.perUser && !f.private
	switch {
	case f.shared && f.sMaxAge != forever:
		f.lifetime = f.sMaxAge
	case f.maxAge != forever:
		f.lifetime = f.maxAge
	case len(h["Expires"]) > 0:
		f.lifetime = untilExpires(h, time.Now().Add(-age))
	default:
		f.explicit = false
	}
	return f
}

// untilExpires is the lifetime that Expires gives a response that was made at a time by our clock. The response's Date
// shortens it if the backend's clock is ahead. An Expires that is not a date has passed.
func untilExpires(h http.Header, made time.Time) time.Duration {
	expires, err := http.ParseTime(first(h, "Expires"))
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(first(h, "Date")); err == nil && date.After(made) {
		made = date
	}
	return min(max(0, expires.Sub(made)), maxDelta)
}

// ageLimit returns the age from which the response may no longer be served.
func (f *freshness) ageLimit(ignoreNoStore bool) time.Duration {
	if !ignoreNoStore {
		if f.noStore || f.noCache {
			return 0
		}
		if f.mustRevalidate || f.shared && (f.sMaxAge != forever || f.proxyRevalidate) {
			return f.lifetime
		}
	}
	if f.staleIfError != forever {
		return f.lifetime + f.staleIfError
	}
	return forever
}

// satisfies reports whether a request's directives let it be given the response at this age (section 5.2.1).
func (f *freshness) satisfies(asked *cacheControl, age time.Duration) bool {
	switch {
	case asked.noCache, asked.maxAge == 0, age > asked.maxAge, age > asked.staleIfError:
		return false
	case asked.minFresh != forever && f.lifetime-age < asked.minFresh:
		return false
	case asked.maxStale != forever:
		return age-f.lifetime <= asked.maxStale
	case asked.maxAge != forever && f.explicit && age >= f.lifetime:
		// A request with max-age wants no stale response, unless one side has said that an error allows it.
		return asked.staleIfError != forever || f.staleIfError != forever
	}
	return true
}

// ageHeader is how old a response was when it arrived, by another cache's word.
func ageHeader(h http.Header) time.Duration {
	age := first(h, "Age")
	if age == "" {
		return 0
	}
	age, _, _ = strings.Cut(age, ",")
	return seconds(strings.TrimSpace(age))
}

const (
	// Date is cut to a whole second, and servers refresh it about once a second, so less than this shows no age.
	dateResolution = 2 * time.Second
	// A response dated longer ago than this comes from a clock that was never set.
	wrongClock = 365 * 24 * time.Hour
)

// initialAge is the greater of a response's Age and the time since its Date (section 4.2.3).
func (t *Transport) initialAge(h http.Header) time.Duration {
	age, text := ageHeader(h), first(h, "Date")
	if text == "" {
		return age
	}
	date := t.dates.get(text, parseDate)
	if apparent := time.Since(*date); apparent > age+dateResolution && apparent < wrongClock {
		return apparent
	}
	return age
}

// parseDate returns the zero time for a text that is not a date.
func parseDate(text string) time.Time {
	date, _ := http.ParseTime(text)
	return date
}

// cacheControlOf returns directives that must not be changed.
func (t *Transport) cacheControlOf(values []string) *cacheControl {
	switch len(values) {
	case 0:
		return &noDirectives
	case 1:
		return t.directives.get(values[0], func(text string) cacheControl { return parseCacheControl([]string{text}) })
	}
	return new(parseCacheControl(values))
}

var noDirectives = parseCacheControl(nil)
