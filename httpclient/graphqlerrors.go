package httpclient

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/lastgood/lastgood/middleware"
)

// graphQLFailure sums up the errors that a GraphQL response has behind a good status.
type graphQLFailure struct {
	worst   graphQLErrorKind
	hasData bool
}

// graphQLErrorKind orders errors so that a refusal outranks an outage: what was refused must not be served.
type graphQLErrorKind uint8

const (
	errorUnknown graphQLErrorKind = iota
	errorOutage
	errorThrottled
	errorRejected
	errorUnauthenticated
	errorGone
)

// GraphQL has no standard codes. These cover those of Apollo, gqlgen, Spring, Hasura, AppSync, Shopify and GitHub, in
// lower case and without separators.
var graphQLCodes = [...]*regexp.Regexp{
	errorOutage:          regexp.MustCompile(`^5\d\d$|internal|unavailable|timeout|timedout|deadline|downstream|unexpected`),
	errorThrottled:       regexp.MustCompile(`^429$|throttl|ratelimit|toomany|exhausted`),
	errorRejected:        regexp.MustCompile(`^4(00|22)$|valid|parse|syntax|baduser|badrequest`),
	errorUnauthenticated: regexp.MustCompile(`^401$|(un|not)authenticated|invalidjwt`),
	errorGone:            regexp.MustCompile(`^40[34]$|forbidden|notfound|denied|(un|not)authori[sz]ed|permission`),
}

var codeSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

func kindOfCode(code string) graphQLErrorKind {
	code = codeSeparators.Replace(strings.ToLower(code))
	if strings.Contains(code, "persisted") { // it is the document that was not found
		return errorRejected
	}
	for kind := errorGone; kind > errorUnknown; kind-- {
		if graphQLCodes[kind].MatchString(code) {
			return kind
		}
	}
	return errorUnknown
}

// graphQLErrors returns nil unless the call is a GraphQL query and its response has errors.
func (c *call) graphQLErrors(resp *http.Response, body []byte) *graphQLFailure {
	if !c.graphQL {
		return nil
	}
	// A caller that sets Accept-Encoding itself, as a proxy does, gets the body compressed.
	if len(body) > 0 && isEncoded(resp.Header) {
		unzipped, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(unzipped, bodyLimit+1))
		}
		if err != nil || len(body) > bodyLimit {
			return &graphQLFailure{hasData: true} // it may have errors
		}
	}
	return parseGraphQLErrors(body)
}

func parseGraphQLErrors(body []byte) *graphQLFailure {
	if !bytes.Contains(body, []byte(`"errors"`)) {
		return nil
	}
	type result struct {
		Data   map[string]json.RawMessage
		Errors []struct {
			Message, Type, ErrorType string
			Extensions               struct {
				Code                      json.RawMessage // some servers give an HTTP status
				Classification, ErrorType string
			}
		}
	}
	var f graphQLFailure
	failed := false
	for _, r := range decodeOneOrMany[result](body) {
		for _, value := range r.Data {
			f.hasData = f.hasData || string(value) != "null"
		}
		for _, e := range r.Errors {
			failed = true
			kind := errorUnknown
			for _, code := range [...]string{
				e.Type, e.ErrorType, string(bytes.Trim(e.Extensions.Code, `"`)), e.Extensions.Classification, e.Extensions.ErrorType,
			} {
				kind = max(kind, kindOfCode(code))
			}
			// Servers give the code of an internal error to any that a resolver did not label.
			if kind <= errorOutage && middleware.Classify(errors.New(e.Message)) == middleware.OutcomeGone {
				kind = errorGone
			}
			f.worst = max(f.worst, kind)
		}
	}
	if !failed {
		return nil
	}
	return &f
}

// judgeGraphQL says what a response with errors means. None is ever saved.
func (c *call) judgeGraphQL(resp *http.Response, f *graphQLFailure) answer {
	switch f.worst {
	case errorGone:
		return c.refused(resp, middleware.OutcomeGone, 0)
	case errorUnauthenticated:
		return c.refused(resp, c.judgeUnauthorized(resp), 0)
	case errorRejected:
		return c.refused(resp, middleware.OutcomeRejected, 0)
	case errorThrottled:
		_, retryAfter := middleware.ClassifyStatus(http.StatusTooManyRequests, resp.Header)
		return c.refused(resp, middleware.OutcomeThrottled, retryAfter)
	}
	// Part of an answer is of use to the caller, so it counts as a failure only if there is a whole one to give instead.
	if f.hasData {
		if f.worst == errorUnknown {
			return unsaved(skipGraphQLErrors)
		}
		if _, err := c.storedForm(); err != nil {
			return unsaved(skipGraphQLErrors)
		}
	}
	a := c.refused(resp, middleware.OutcomeOutage, 0)
	if f.worst == errorUnknown {
		// The engine stops serving a key that keeps failing in an unknown way while others are answered.
		a.Outcome, a.Classified = middleware.OutcomeUnknown, errGraphQL
	}
	return a
}

var errGraphQL = errors.New("httpclient: a GraphQL error with no known code")
