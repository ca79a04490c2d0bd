package httpclient_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/middleware"
)

const (
	monday  = "Mon, 01 Mar 1999 00:00:00 GMT"
	tuesday = "Tue, 02 Mar 1999 00:00:00 GMT"
)

func date(fromNow time.Duration) string { return time.Now().Add(fromNow).UTC().Format(http.TimeFormat) }

func TestPolledAnswerIsRenewedWithItsNewHeaders(t *testing.T) {
	opts := httpclient.Options{Method: &middleware.MethodOptions{MaxAge: 2 * time.Minute}}
	inBothTiers(t, setup{opts: opts}, func(t *testing.T, f *fixture) {
		f.answer(200, "good", "ETag", `W/"1"`, "X-Total-Count", "1", "X-Kept", "yes", "Age", "30")
		f.wantLive("good")
		f = f.restart()
		f.answer(304, "", "ETag", `"1"`, "X-Total-Count", "2", "Set-Cookie", "a=1")
		for range 100 {
			time.Sleep(4 * time.Second)
			f.want(middleware.Backend, 304, "", header("If-None-Match", `W/"1"`))
		}
		f = f.restart()
		f.down()
		r := f.wantStored("good")
		if h := r.header; r.Age != 0 || h.Get("X-Total-Count") != "2" || h.Get("X-Kept") != "yes" || h["Set-Cookie"] != nil {
			t.Errorf("got age %v and %v", r.Age, h)
		}
	})
}

func TestResponseWithNoBodyIsComparedWithTheStoredOne(t *testing.T) {
	const renewed, kept, deleted = "renewed", "kept", "deleted"
	head, text := send("HEAD", ""), "text/plain"
	for name, c := range map[string]struct {
		asked  edit
		status int
		header []string
		want   string
	}{
		"its tag":           {header("If-None-Match", `"1"`), 304, nil, renewed},
		"another tag":       {header("If-None-Match", `"2"`), 304, []string{"ETag", `"2"`}, deleted},
		"another, unnamed":  {header("If-None-Match", `"2"`), 304, nil, deleted},
		"one of two":        {header("If-None-Match", `"1", "2"`), 304, nil, kept},
		"its date":          {header("If-Modified-Since", monday), 304, nil, renewed},
		"another date":      {header("If-Modified-Since", tuesday), 304, []string{"Last-Modified", tuesday}, deleted},
		"a later date":      {header("If-Modified-Since", tuesday), 304, nil, kept},
		"now no-store":      {header("If-None-Match", `"1"`), 304, []string{"Cache-Control", "no-store"}, deleted},
		"HEAD, same":        {head, 200, []string{"Content-Type", text, "ETag", `"1"`}, renewed},
		"HEAD, changed":     {head, 200, []string{"Content-Type", text, "ETag", `"2"`}, deleted},
		"HEAD, longer":      {head, 200, []string{"Content-Type", text, "Content-Length", "9"}, deleted},
		"HEAD, same second": {head, 200, []string{"Content-Type", text, "Last-Modified", monday, "Content-Length", "9"}, deleted},
		"HEAD, bare":        {head, 200, []string{"Content-Type", text}, kept},
		"HEAD of a page":    {head, 200, []string{"Content-Type", "text/html", "ETag", `"2"`}, kept},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
				f.answer(200, "good", "Content-Type", text, "ETag", `"1"`, "Last-Modified", monday)
				f.wantLive("good")
				time.Sleep(time.Minute)
				f.answer(c.status, "", c.header...)
				f.want(middleware.Backend, c.status, "", c.asked)
				if f.down(); c.want == deleted {
					f.wantMiss()
				} else if r := f.wantStored("good"); (r.Age == 0) != (c.want == renewed) {
					t.Errorf("the age is %v, want it %s", r.Age, c.want)
				}
			})
		})
	}
}

func TestComparisonsDoNotWaitForTheStore(t *testing.T) {
	inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
		f.store.Hang(memstore.Get)
		began := time.Now()
		f.answer(304, "")
		f.do(header("If-None-Match", `"1"`))
		f.answer(200, "")
		f.do(send("HEAD", ""))
		f.answer(302, "", "Cache-Control", "max-age=60")
		f.do()
		f.save("plain text", path("/text"))
		if took := time.Since(began); took != 0 {
			t.Errorf("good calls took %v", took)
		}
	})
}

func TestStoredGetAnswersHeadAndConditionalRequests(t *testing.T) {
	inBothTiers(t, setup{opts: httpclient.Options{Breaker: neverTrips}}, func(t *testing.T, f *fixture) {
		f.answer(200, "good", "ETag", `"1"`, "Last-Modified", monday)
		f.wantLive("good")
		f.down()
		if r := f.wantStored("", send("HEAD", "")); r.header.Get("Content-Length") != "4" {
			t.Errorf("HEAD got %v", r.header)
		}
		for _, matching := range []edit{
			header("If-None-Match", `"0", W/"1"`), header("If-None-Match", "*"), header("If-Modified-Since", tuesday),
		} {
			if r := f.want(middleware.Fallback, 304, "", matching); r.header.Get("ETag") != `"1"` {
				t.Errorf("the 304 has %v", r.header)
			}
		}
		f.wantStored("good", header("If-None-Match", `"2"`), header("If-Modified-Since", tuesday))
		f.wantStored("good", header("If-Modified-Since", "Sun, 28 Feb 1999 00:00:00 GMT"))
	})
}

func TestAgeOnArrivalCounts(t *testing.T) {
	opts := httpclient.Options{Method: &middleware.MethodOptions{MaxAge: time.Hour}}
	for name, c := range map[string]struct {
		header func() []string
		want   time.Duration
	}{
		"Age":         {func() []string { return []string{"Age", "3000, 1"} }, 3000 * time.Second},
		"Date":        {func() []string { return []string{"Date", date(-50 * time.Minute), "Age", "5"} }, 3000 * time.Second},
		"bad Age":     {func() []string { return []string{"Age", "-1"} }, 0},
		"clock ahead": {func() []string { return []string{"Date", date(time.Hour)} }, 0},
		"clock unset": {func() []string { return []string{"Date", "Thu, 01 Jan 1970 00:00:09 GMT"} }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, setup{opts: opts}, func(t *testing.T, f *fixture) {
				f.answer(200, "good", c.header()...)
				f.wantLive("good")
				f.down()
				if r := f.wantStored("good"); r.Age != c.want || r.header.Get("Age") != fmt.Sprint(c.want.Seconds()) {
					t.Errorf("got age %v and %v", r.Age, r.header)
				}
				f.wantMiss(within(middleware.WithMaxAge(t.Context(), c.want/2)))
				time.Sleep(time.Hour - c.want + time.Second)
				f.wantMiss()
			})
		})
	}
}

func TestRequestDirectivesLimitAFallback(t *testing.T) {
	// Each response is a minute old.
	for _, c := range []struct {
		response, request string
		served            bool
	}{
		{"", "max-age=90", true},
		{"", "max-age=30", false},
		{"", "max-age=0", false},
		{"", "max-stale=90", true},
		{"", "max-stale=30", false},
		{"max-age=40", "max-stale=30", true},
		{"max-age=20", "max-stale=30", false},
		{"max-age=20", "max-stale", true},
		{"max-age=20", "max-age=90", false},
		{"max-age=20", "max-age=90, max-stale", true},
		{"max-age=20, stale-if-error=90", "max-age=90", true},
		{"max-age=20, must-revalidate", "max-stale", false},
		{"max-age=100", "min-fresh=30", true},
		{"max-age=100", "min-fresh=50", false},
	} {
		inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
			f.answer(200, "good", "Cache-Control", c.response)
			f.wantLive("good")
			time.Sleep(time.Minute)
			f.down()
			if r := f.do(header("Cache-Control", c.request)); (r.Origin == middleware.Fallback) != c.served {
				t.Errorf("%+v: got %d from the %v", c, r.status, r.Origin)
			}
		})
	}
}

func TestExpiresIsALifetime(t *testing.T) {
	for _, ahead := range []time.Duration{0, time.Hour} {
		inBothTiers(t, setup{}, func(t *testing.T, f *fixture) {
			f.answer(200, "good", "Cache-Control", "must-revalidate", "Date", date(ahead), "Expires", date(ahead+time.Minute))
			f.wantLive("good")
			f.answer(200, "expired", "Cache-Control", "must-revalidate", "Expires", "0")
			f.wantLive("expired", path("/other"))
			f.wantMiss(path("/other"))
			time.Sleep(59 * time.Second)
			if r := f.wantStored("good"); r.header["Date"] != nil {
				t.Errorf("Date was replayed: %v", r.header)
			}
			time.Sleep(2 * time.Second)
			f.wantMiss()
		})
	}
}

func TestTemporaryRedirectWithALifetimeIsSavedButNotOverAnAnswer(t *testing.T) {
	for _, status := range []int{302, 303, 307} {
		inBothTiers(t, setup{}, func(_ *testing.T, f *fixture) {
			f.save("balance", path("/balance"))
			f = f.restart()
			f.handle(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/target" {
					flush(w, "target")
					return
				}
				w.Header().Set("Cache-Control", "max-age=60")
				http.Redirect(w, r, "/target", status)
			})
			f.wantLive("target")
			f.wantLive("target", path("/balance"))
			time.Sleep(time.Hour)
			f.down()
			f.wantStored("target")
			f.wantStored("balance", path("/balance"))
		})
	}
}
