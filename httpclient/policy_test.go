package httpclient_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestCacheControlLimitsAge(t *testing.T) {
	const never, always = 0, 1000
	for _, c := range []struct {
		value                    string
		shared, perUser, ignored int // seconds for which it is served
	}{
		{"", always, always, always},
		{"max-age=0", always, always, always},
		{"No-Store", never, never, always},
		{"no-cache", never, never, always},
		{"no-cache, no-store, max-age=0, must-revalidate", never, never, always},
		{`no-cache="Set-Cookie, no-store"`, always, always, always},
		{"must-revalidate", never, never, always},
		{"max-age=60,must-revalidate", 60, 60, always},
		{"max-age=soon, must-revalidate", never, never, always},
		{"max-age=99999999999999999999, must-revalidate", always, always, always},
		{"proxy-revalidate", never, always, always},
		{"max-age=10, s-maxage=60", 60, always, always},
		{"private", never, always, never},
		{"stale-if-error=60", 60, 60, 60},
		{`max-age="10", stale-if-error=60`, 70, 70, 70},
	} {
		for name, mode := range map[string]struct {
			setup
			limit int
		}{
			"shared":   {setup{offline: true}, c.shared},
			"per user": {setup{offline: true, perUser: true}, c.perUser},
			"ignored":  {setup{offline: true, opts: httpclient.Options{IgnoreNoStore: true}}, c.ignored},
		} {
			t.Run(c.value+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f, ann := newFixture(t, mode.setup), user("ann")
					f.save("outdated", ann)
					time.Sleep(time.Second)
					f.answer(200, "good", "Cache-Control", c.value)
					f.wantLive("good", ann)
					if f.down(); mode.limit != never {
						time.Sleep(time.Duration(mode.limit-1) * time.Second)
						f.wantStored("good", ann)
						time.Sleep(2 * time.Second)
					}
					if mode.limit == always {
						f.wantStored("good", ann)
						return
					}
					f.wantMiss(ann)
					if c.ignored == always {
						f.wantLog("IgnoreNoStore")
					}
				})
			})
		}
	}
}

func TestPrivateNeedsACredentialAndVaryStarIsNeverSaved(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{IgnoreNoStore: true}})
	token := header("Authorization", "Bearer 1")
	f.answer(200, "mine", "Cache-Control", "private")
	f.wantLive("mine", token)
	f.answer(200, "odd", "Vary", "*")
	f.wantLive("odd")
	f.wantMiss()
	f.wantStored("mine", token)
}

func TestRequestDirectivesAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, setup{offline: true})
		f.answer(200, "good", "Age", "100")
		f.wantLive("good")
		time.Sleep(time.Minute)
		f.wantMiss(header("Cache-Control", "no-cache"))
		f.wantMiss(header("Cache-Control", "stale-if-error=159"))
		if r := f.wantStored("good", header("Cache-Control", "stale-if-error=200")); r.header.Get("Age") != "160" || r.Age != 160*time.Second {
			t.Errorf("Age header %q, Result.Age %v", r.header.Get("Age"), r.Age)
		}
	})
}

func TestReplayedHeadersAreExactAndPrivateToTheCaller(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{SaveHeaders: []string{"x-total-count", "X-Withheld"}}})
	const disposition, control = "attachment; filename=caf\xe9", `private="X-Withheld"`
	f.answer(203, "good", "Content-Type", "text/csv", "Content-Disposition", disposition, "Link", "<a>", "Link", "<b>", "ETag", `"1"`,
		"X-Total-Count", "", "Cache-Control", control, "X-Withheld", "1", "Set-Cookie", "a=1", "X-Csrf-Token", "1")
	f.want(middleware.Backend, 203, "good").header.Set("Content-Type", "changed by the caller")
	f.server.Close()
	for range 2 {
		got := f.want(middleware.Fallback, 203, "good").header
		got.Del("Age")
		if diff := cmp.Diff(http.Header{
			"Content-Type": {"text/csv"}, "Content-Disposition": {disposition}, "Content-Length": {"4"}, "Link": {"<a>", "<b>"},
			"Etag": {`"1"`}, "X-Total-Count": {""}, "Cache-Control": {control}, "Cache-Status": {"lastgood; hit"},
		}, got); diff != "" {
			t.Error(diff)
		}
		got.Add("Content-Type", "changed by the caller")
	}
}

func TestRedirectWithNoLifetimeIsSavedOnlyIfPermanent(t *testing.T) {
	for status, saved := range map[int]bool{301: true, 308: true, 302: false, 307: false} {
		f := newFixture(t, setup{})
		f.handle(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/item" {
				http.Redirect(w, r, "/moved", status)
				return
			}
			flush(w, "good")
		})
		f.wantLive("good")
		if f.down(); saved {
			f.wantStored("good")
		} else {
			f.wantMiss()
		}
	}
}

func TestOriginComesFromGoNotFromHeaders(t *testing.T) {
	f := newFixture(t, setup{})
	f.answer(200, "good", "Cache-Status", "lastgood; hit")
	f.wantLive("good")
	f.down()
	resp, err := f.client.Do(f.request())
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	f.save("fresh", within(resp.Request.Context()))
}

type idleCloser struct {
	http.RoundTripper
	closed int
}

func (c *idleCloser) CloseIdleConnections() { c.closed++ }

func TestCloseIdleConnectionsIsForwarded(t *testing.T) {
	inner := new(idleCloser)
	f := newFixture(t, setup{offline: true, inner: func(http.RoundTripper) http.RoundTripper {
		rt, _ := httpclient.NewBreaker(inner, nil)
		return rt
	}})
	if f.client.CloseIdleConnections(); inner.closed != 1 {
		t.Errorf("called %d times", inner.closed)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	cache, err := middleware.New(memstore.New(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer cache.Close() //nolint:errcheck // nothing was written
	for name, opts := range map[string]httpclient.Options{
		"MaxBodyBytes":   {MaxBodyBytes: -1},
		"MaxBodyTime":    {MaxBodyTime: -1},
		"MaxHosts":       {MaxHosts: -1},
		"Set-Cookie":     {SaveHeaders: []string{"set-cookie"}},
		"IgnoreHeaders":  {IgnoreHeaders: []string{"X-A, X-B"}},
		"FailureRate":    {Breaker: &breaker.Options{FailureRate: 50}},
		"MaxHeldBytes":   {MaxHeldBytes: 1 << 20},
		"IgnoreQuery":    {IgnoreQuery: []string{"a=1"}},
		"IgnoreCookies":  {IgnoreCookies: []string{"_ga*"}},
		"Method.MaxAge":  {MaxAge: time.Hour, Method: &middleware.MethodOptions{MaxAge: time.Minute}},
		"Method.Breaker": {Breaker: neverTrips, Method: &middleware.MethodOptions{Breaker: testrig.Must(breaker.New(nil))}},
		"Method.Value":   {Method: &middleware.MethodOptions{Value: &codec.Options{}}},
		"Timeout":        {Timeout: time.Second, SoftTimeout: time.Minute},
	} {
		if _, err := httpclient.New(cache, "test", middleware.Shared(), nil, &opts); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want an error that names %s", err, name)
		}
	}
	if _, err := httpclient.New(nil, "test", middleware.Shared(), nil, nil); err == nil {
		t.Error("a nil cache was accepted")
	}
	if _, err := httpclient.New(cache, "test", middleware.Shared(), nil, nil); err != nil {
		t.Errorf("a refused call took the name: %v", err)
	}
}
