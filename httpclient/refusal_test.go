package httpclient_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestRefusalCoversEveryVariantWhateverAsked(t *testing.T) {
	bypass := func(r *http.Request) bool { return r.Header.Get("X-Poll") != "" }
	token, english := header("Authorization", "Bearer 1"), header("Accept-Language", "en")
	for name, asked := range map[string]edit{
		"variant": header("Accept-Language", "en-GB"), "HEAD": send("HEAD", ""), "Range": header("Range", "bytes=0-1"),
		"no-store": header("Cache-Control", "no-store"), "events": header("Accept", "text/event-stream"),
		"bypassed": header("X-Poll", "1"),
	} {
		for _, status := range []int{401, 403, 404, 410, 451} {
			t.Run(fmt.Sprint(name, status), func(t *testing.T) {
				inBothTiers(t, setup{opts: httpclient.Options{Bypass: bypass}}, func(_ *testing.T, f *fixture) {
					f.save("secret", token, english)
					f.save("other", token, path("/other"))
					f.answer(status, "")
					f.want(middleware.Backend, status, "", token, asked)
					f.wantMiss(token, english)
					f = f.restart()
					f.wantMiss(token, english)
					f.wantStored("other", token, path("/other"))
				})
			})
		}
	}
}

func TestUnauthorizedDeletesOnlyWhatItRefuses(t *testing.T) {
	token, ann := header("Authorization", "Bearer 1"), user("ann")
	addsToken := func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			token(r)
			resp, err := next.RoundTrip(r)
			resp.Request = r
			return resp, err
		})
	}
	for name, c := range map[string]struct {
		setup
		credential edit
		kept       bool
	}{
		"API key":            {setup{}, header("X-Acme-Api-Key", "1"), false},
		"cookie":             {setup{}, header("Cookie", "sid=1"), false},
		"query":              {setup{}, path("/item?access_token=1"), false},
		"none":               {setup{}, ann, false},
		"ignored":            {setup{opts: httpclient.Options{IgnoreHeaders: []string{"Authorization"}}}, token, true},
		"user's token":       {setup{perUser: true}, token, true},
		"user's API key":     {setup{perUser: true}, header("X-Api-Key", "1"), false},
		"user's inner token": {setup{perUser: true, inner: addsToken}, header("Cookie", "org=1"), true},
		"user's session": {
			setup{perUser: true, opts: httpclient.Options{IgnoreCookies: []string{"sid"}}}, header("Cookie", "org=1; sid=1"), true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, c.setup, func(_ *testing.T, f *fixture) {
				f.save("good", ann, c.credential)
				f.answer(401, "who?")
				f.want(middleware.Backend, 401, "who?", ann, c.credential)
				if f.down(); c.kept {
					f.wantStored("good", ann, c.credential)
				} else {
					f.wantMiss(ann, c.credential)
				}
			})
		})
	}
	inBothTiers(t, setup{}, func(_ *testing.T, f *fixture) {
		f.save("mine", token)
		f.answer(401, "who?")
		f.do()
		f.down()
		f.wantStored("mine", token)
	})
}

func TestFailuresThatLookLikeRefusalsAreServed(t *testing.T) {
	const amazon = "application/x-amz-json-1.0"
	for name, c := range map[string]struct {
		status int
		body   string
		header []string
	}{
		"firewall":  {403, "<html>", []string{"Cf-Mitigated", "challenge"}},
		"Google":    {403, `{"error":{"errors":[{"reason":"rateLimitExceeded"}]}}`, []string{"Content-Type", "application/json"}},
		"AWS body":  {400, `{"__type":"com.amazonaws.dynamodb.v20120810#ThrottlingException"}`, []string{"Content-Type", amazon}},
		"AWS head":  {400, ``, []string{"X-Amzn-Errortype", "ThrottlingException:http://internal.invalid/"}},
		"AWS query": {400, `<Error><Code>Throttling</Code></Error>`, []string{"X-Amzn-Requestid", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, setup{}, func(_ *testing.T, f *fixture) {
				f.save("good")
				f.answer(c.status, c.body, c.header...)
				f.wantStored("good")
				f.want(middleware.Backend, c.status, c.body, path("/new"))
			})
		})
	}
}

func TestRetryAfterHoldsForOneCredential(t *testing.T) {
	inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
		ann, bob := header("Authorization", "ann"), header("Authorization", "bob")
		elsewhere := func(r *http.Request) { r.URL.Host = "other.test" }
		f.save("old", ann)
		f.save("old", ann, path("/other"))
		f.save("old", ann, elsewhere)
		f.save("old", bob)
		f.answer(429, "", "Retry-After", "20")
		f.wantStored("old", ann)

		f.answer(200, "new")
		if r := f.wantStored("old", ann, path("/other")); r.Reason != middleware.ReasonThrottled {
			t.Errorf("the reason is %v", r.Reason)
		}
		f.wantLive("new", bob)
		f.wantLive("new", ann, elsewhere)
		f.wantLive("new", ann, path("/never-stored"))
		time.Sleep(30 * time.Second)
		f.wantLive("new", ann)
	})
}

func TestSuccessfulUnsafeRequestInvalidates(t *testing.T) {
	isRead := func(r *http.Request) bool { return r.Header.Get("X-Read") != "" }
	for name, c := range map[string]struct {
		status      int
		header      []string
		edits       []edit
		invalidates bool
	}{
		"POST":           {200, nil, []edit{send("POST", "freeze")}, true},
		"with a query":   {204, nil, []edit{send("DELETE", ""), path("/item?force=true")}, true},
		"own method":     {204, nil, []edit{send("FREEZE", "")}, true},
		"Location":       {201, []string{"Location", "/item"}, []edit{send("POST", ""), path("/items")}, true},
		"its own origin": {200, []string{"Content-Location", "http://backend.test/item"}, []edit{send("PUT", ""), path("/a")}, true},
		"another origin": {201, []string{"Location", "http://backend.test/item"}, []edit{send("POST", ""), func(r *http.Request) {
			r.URL.Host, r.Host = "other.test", "other.test"
		}}, false},
		"failed":    {500, nil, []edit{send("POST", "")}, false},
		"forbidden": {403, nil, []edit{send("POST", "")}, false},
		"no route":  {404, nil, []edit{send("POST", "")}, false},
		"a read":    {200, nil, []edit{send("POST", "q"), header("X-Read", "1")}, false},
		"OPTIONS":   {204, nil, []edit{send("OPTIONS", "")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, setup{opts: httpclient.Options{IsRead: isRead}}, func(_ *testing.T, f *fixture) {
				f.save("active")
				f.answer(c.status, "", c.header...)
				f.want(middleware.Backend, c.status, "", c.edits...)
				if f.down(); c.invalidates {
					f.wantMiss()
				} else {
					f.wantStored("active")
				}
			})
		})
	}
}

func TestEndOfAMultipartUploadDropsTheObject(t *testing.T) {
	inBothTiers(t, setup{}, func(_ *testing.T, f *fixture) {
		object := path("/item?x-id=GetObject")
		f.save("old", object)
		f.save("done", send("POST", "parts"), path("/item?uploadId=1"), header("Amz-Sdk-Invocation-Id", "1"))
		f.wantMiss(object)
	})
}

func TestForgetUserDropsEveryURLOfOneUser(t *testing.T) {
	inBothTiers(t, setup{perUser: true}, func(t *testing.T, f *fixture) {
		f.save("hers", user("ann"))
		f.save("hers", user("ann"), path("/other"))
		f.save("his", user("bob"))
		testrig.Check(t, f.transport.ForgetUser(f.request(user("ann")).Context()))
		f.wantMiss(user("ann"))
		f.wantMiss(user("ann"), path("/other"))
		f.wantStored("his", user("bob"))
	})
}

func TestRequestsThatPassThroughAreCounted(t *testing.T) {
	inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
		for _, e := range []edit{
			send("POST", "q"), send("POST", "q"), send("PUT", ""), header("Range", "bytes=0-"), path("/pods?watch=true"),
			header("Cache-Control", "no-store"), path("/item"),
		} {
			f.save("good", e)
		}
		want := map[string]uint64{
			httpclient.PassPost: 2, httpclient.PassMethod: 1, httpclient.PassRange: 1, httpclient.PassStream: 1, httpclient.PassNoStore: 1,
		}
		if diff := cmp.Diff(want, f.stats().PassedThrough); diff != "" {
			t.Error(diff)
		}
	})
}

// tokenError is of a client that the classifier does not know to be about tokens.
type tokenError struct{ Response *http.Response }

func (e *tokenError) Error() string { return "cannot fetch token" }

func TestTokenServersStatusIsNotTheResources(t *testing.T) {
	for status, served := range map[int]bool{404: false, 503: true, 400: false, 401: false, 403: false} {
		var failure error
		inner := func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if failure != nil {
					return nil, failure
				}
				return next.RoundTrip(r)
			})
		}
		inBothTiers(t, setup{inner: inner}, func(t *testing.T, f *fixture) {
			f.save("good")
			failure = &tokenError{&http.Response{StatusCode: status}}
			if r := f.do(); (r.Origin == middleware.Fallback) != served {
				t.Errorf("after a %d: got %v, %v", status, r.Origin, r.err)
			}
			failure = nil
			f.down()
			f.wantStored("good")
		})
	}
}

func TestBreakerAloneHonoursMarks(t *testing.T) {
	refused := errors.New("locked out")
	for name, c := range map[string]struct {
		err  error
		want breaker.State
	}{
		"rejected":  {middleware.Rejected(refused), breaker.Closed},
		"gone":      {fmt.Errorf("wrapped: %w", middleware.Gone(refused)), breaker.Closed},
		"throttled": {middleware.Throttled(refused, 0), breaker.Closed},
		"outage":    {middleware.Outage(refused), breaker.Open},
		"unknown":   {errors.New("broken"), breaker.Open},
	} {
		rt := testrig.Must(httpclient.NewBreaker(roundTripper(func(*http.Request) (*http.Response, error) { return nil, c.err }), nil))
		for range 30 {
			req := testrig.Must(http.NewRequestWithContext(t.Context(), "POST", "http://a.test/", strings.NewReader("")))
			_, _ = rt.RoundTrip(req) //nolint:bodyclose // there is no response
		}
		if got := rt.Breaker("a.test").State(); got != c.want {
			t.Errorf("%s: the circuit is %v", name, got)
		}
	}
}
