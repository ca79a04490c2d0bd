package httpclient_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/httpclient"
)

// neverTrips lets one fixture take many misses.
var neverTrips = &breaker.Options{ConsecutiveFailures: -1, FailureRate: -1}

func isPost(r *http.Request) bool { return r.Method == http.MethodPost }

func TestWhatIsInTheKey(t *testing.T) {
	f := newFixture(t, setup{offline: true, opts: httpclient.Options{Breaker: neverTrips, IgnoreHeaders: []string{"x-nonce"}, IsRead: isPost}})
	f.save("good")
	f.down()
	for name, differs := range map[string]edit{
		"path":          path("/item/"),
		"query":         path("/item?a=1"),
		"scheme":        func(r *http.Request) { r.URL.Scheme = "https" },
		"URL host":      func(r *http.Request) { r.URL.Host = "other.test" },
		"Host":          func(r *http.Request) { r.Host = "tenant.test" },
		"userinfo":      func(r *http.Request) { r.URL.User = url.User("ann") },
		"method":        send("POST", ""),
		"body":          send("GET", "query"),
		"Authorization": header("Authorization", "Bearer 1"),
		"Cookie":        header("Cookie", "a=1"),
		"unknown":       header("X-Tenant", "1"),
		"empty":         header("X-Tenant", ""),
		"lower case":    header("x-api-key", "1"),
		"baggage":       header("Baggage", "tenant=1"),
		"forwarded":     header("X-Forwarded-For", "192.0.2.1"),
		"If-Match":      header("If-Match", `"1"`),
	} {
		if r := f.do(differs); r.status != 503 {
			t.Errorf("another %s: got %d %q, %v", name, r.status, r.body, r.err)
		}
	}
	for _, name := range []string{"Traceparent", "traceparent", "X-Request-Id", "User-Agent", "Date", "If-None-Match", "X-Nonce"} {
		f.wantStored("good", header(name, "1"))
	}
	f.wantStored("good", func(r *http.Request) { r.URL.Fragment = "top" })
}

func TestUsersShareNothing(t *testing.T) {
	f := newFixture(t, setup{perUser: true})
	var both sync.WaitGroup
	both.Add(2)
	f.handle(func(w http.ResponseWriter, r *http.Request) {
		both.Done()
		both.Wait() // a shared call would never get here
		w.Header().Set("Set-Cookie", "session=secret")
		w.Header().Set("Vary", "Authorization")
		w.Header().Set("Cache-Control", "private")
		flush(w, r.Header.Get("Authorization"))
	})
	var wg sync.WaitGroup
	for _, name := range []string{"ann", "bob"} {
		wg.Go(func() { f.do(user(name), header("Authorization", name), header("Cookie", "a=1")) })
	}
	wg.Wait()
	f.save("anonymous")

	f.down()
	for _, name := range []string{"ann", "bob"} {
		if r := f.wantStored(name, user(name), header("Authorization", "rotated"), header("Cookie", "a=1")); r.header["Set-Cookie"] != nil {
			t.Errorf("Set-Cookie was replayed: %v", r.header)
		}
	}
	f.wantMiss(user("eve"), header("Authorization", "ann"))
	f.wantMiss()
}

func TestVaryOnAHeaderOutsideTheKey(t *testing.T) {
	f := newFixture(t, setup{perUser: true})
	f.answer(200, "good", "Vary", "Accept, user-agent", "Vary", "Cookie")
	phone, session := header("User-Agent", "phone"), header("Cookie", "a=1")
	f.wantLive("good", user("ann"), phone, session)
	f.wantMiss(user("ann"), header("User-Agent", "desktop"), session)
	f.wantMiss(user("ann"), phone)
	f.wantStored("good", user("ann"), phone, session)
}

func TestCredentialsFromAnInnerTransport(t *testing.T) {
	inner := func(e edit, clone bool) func(http.RoundTripper) http.RoundTripper {
		return func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if clone {
					r = r.Clone(r.Context())
				}
				e(r)
				return next.RoundTrip(r)
			})
		}
	}
	token := header("Authorization", "Bearer secret")
	balancer := func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.URL.Host, r.Host = "replica.test", "replica.test"
			resp, err := next.RoundTrip(r)
			resp.Request = r
			return resp, err
		})
	}
	for name, c := range map[string]struct {
		setup
		saved bool
	}{
		"token":          {setup{inner: inner(token, true)}, false},
		"token in place": {setup{inner: inner(token, false)}, false},
		"query":          {setup{inner: inner(path("/item?key=secret"), true)}, false},
		"query in place": {setup{inner: inner(path("/item?key=secret"), false)}, false},
		"path":           {setup{inner: inner(path("/secret/item"), true)}, false},
		"path in place":  {setup{inner: inner(path("/secret/item"), false)}, false},
		"tenant's Host":  {setup{inner: inner(func(r *http.Request) { r.Host = "secret.test" }, true)}, false},
		"body":           {setup{inner: inner(func(r *http.Request) { send("GET", "secret")(r); r.ContentLength = 6 }, true)}, false},
		"balancer":       {setup{offline: true, inner: balancer}, true},
		"trace header":   {setup{inner: inner(header("Traceparent", "1"), true)}, true},
		"ignorable":      {setup{inner: inner(token, true), opts: httpclient.Options{IgnoreHeaders: []string{"Authorization"}}}, true},
		"per user":       {setup{inner: inner(token, true), perUser: true}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.setup)
			f.save("good", user("ann"))
			if f.down(); c.saved {
				f.wantStored("good", user("ann"))
				return
			}
			f.wantMiss(user("ann"))
			f.wantLog("an inner transport changed")
			if strings.Contains(f.log.String(), "secret") {
				t.Errorf("the credential is in the log: %s", &f.log)
			}
		})
	}
}

func TestPostReadsAreOptIn(t *testing.T) {
	f := newFixture(t, setup{})
	f.save("found", send("POST", "query"))
	f.wantMiss(send("POST", "query"))

	f = newFixture(t, setup{opts: httpclient.Options{IsRead: isPost}})
	f.handle(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		flush(w, r.PostForm.Get("q")[:1])
	})
	form, large := header("Content-Type", "application/x-www-form-urlencoded"), "pad="+strings.Repeat("x", 600<<10)+"&q=c"
	f.wantLive("a", send("POST", "q=a"), form)
	f.wantLive("b", send("POST", "q=b"), form)
	f.wantLive("c", send("POST", large), form)
	f.down()
	f.wantStored("a", send("POST", "q=a"), form)
	f.wantStored("b", send("POST", "q=b"), form)
	f.wantMiss(send("POST", large), form)
}

func TestSuccessfulWriteDropsTheURL(t *testing.T) {
	for _, method := range []string{"PUT", "PATCH", "DELETE"} {
		t.Run(method, func(t *testing.T) {
			f := newFixture(t, setup{perUser: true, opts: httpclient.Options{Breaker: neverTrips, IsRead: func(*http.Request) bool { return true }}})
			ann, french := user("ann"), header("Accept-Language", "fr")
			f.save("plain", ann)
			f.save("french", ann, french)
			f.save("other", ann, path("/other"))
			f.save("bob's", user("bob"))

			f.wantMiss(ann, send(method, ""))
			f.wantStored("plain", ann)
			f.save("done", ann, send(method, "change"))
			f.wantMiss(ann)
			f.wantMiss(ann, french)
			f.wantStored("other", ann, path("/other"))
			f.wantStored("bob's", user("bob"))
		})
	}
}

func TestOtherRequestsPassThrough(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{Breaker: &breaker.Options{ConsecutiveFailures: 1}}})
	f.save("good")
	for _, e := range []edit{header("Range", "bytes=0-1"), header("Accept", "text/event-stream"), header("Cache-Control", "no-store")} {
		f.save("unsaved", e)
		f.wantMiss(e)
	}
	f.save("still closed")
}

func TestRequestIsUnchangedAndItsBodyClosed(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{IsRead: isPost, Breaker: &breaker.Options{ConsecutiveFailures: 1}}})
	for _, step := range []struct {
		status int
		query  string
	}{{200, "saved"}, {503, "saved"}, {503, "saved"}, {503, "a miss on an open circuit"}} {
		f.answer(step.status, "page")
		body := &trackedBody{Reader: strings.NewReader(step.query)}
		req := f.request(send("POST", ""), header("Accept", "*/*"))
		req.Body = body
		if resp, err := f.transport.RoundTrip(req); err == nil {
			if resp.Request.Context().Err() != nil {
				t.Error("the response's request has a dead context")
			}
			_ = resp.Body.Close()
		}
		if diff := cmp.Diff(http.Header{"Accept": {"*/*"}}, req.Header); diff != "" || req.Body != body || req.GetBody != nil || !body.closed.Load() {
			t.Errorf("%v: body closed: %t, header: %s", step, body.closed.Load(), diff)
		}
	}
}
