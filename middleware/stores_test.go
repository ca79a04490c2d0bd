package middleware_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

// Each case ends with a flush and reads, so that a real store has the last word.
func TestWithdrawalsAndAgesOnEveryStoreAndTier(t *testing.T) {
	teststore.Each(t, func(t *testing.T, location string) {
		db := teststore.ForBubbles(t, location)
		for _, memory := range []int64{0, 1 << 20} {
			synctest.Test(t, func(t *testing.T) {
				// A bubble's clock starts anew, so each tier has tables of its own.
				name := func(method string) string { return fmt.Sprint(method, memory) }
				r := &rig{T: t}
				r.cache, r.log = testrig.NewCache(t, db, middleware.Options{MemoryBytes: memory, PollInterval: time.Hour})
				r.accounts = testrig.Must(middleware.NewMethod[string, Account](r.cache, name("accounts"), middleware.Shared(), nil))
				r.checkHasteAndBackdating(name("labels"))
				r.checkRanges(name("history"))
				r.checkHTTP(name("web"))
			})
		}
	})
}

func (r *rig) checkHasteAndBackdating(name string) {
	labels := testrig.Must(middleware.NewMethod[string, Account](r.cache, name, middleware.Shared(), nil))
	testrig.Must(labels.Wrap(answering(0))(r.Context(), "k"))
	time.Sleep(time.Minute)
	r.save("k", 100)
	r.flush()
	if res, _, err := r.within(30*time.Millisecond, "k", taking(50*time.Millisecond, failing(statusError(403)))); err == nil {
		r.Errorf("a hasty caller got %+v", res)
	}
	testrig.Must(r.accounts.Wrap(labels.Wrap(throttled))(r.Context(), "k"))
	r.flush()
	time.Sleep(time.Minute)
	equal(r.T, "age", r.wantStored("k", 0).Age.Truncate(time.Second), 2*time.Minute)
}

func (r *rig) checkRanges(name string) {
	history := testrig.Must(middleware.NewInterval[string](r.cache, name, middleware.Shared(), Operation.Time, nil))
	now := time.Now()
	answered := func(from, to time.Duration, failure error) bool {
		_, _, err := history.Do(r.Context(), "k", now.Add(from), now.Add(to),
			func(_ context.Context, _ string, from, to time.Time) ([]Operation, error) {
				if to.After(now) {
					to = now
				}
				return every(day, from, to), failure
			})
		r.flush()
		return err == nil
	}
	answered(-20*day, 30*day, nil)
	answered(-10*day, -5*day, sql.ErrNoRows)
	time.Sleep(2 * time.Hour)
	equal(r.T, "a range that was not found", answered(-10*day, -5*day, errDown), false)
	equal(r.T, "a range that began after the answer", answered(time.Minute, time.Hour, errDown), false)
	equal(r.T, "another range", answered(-20*day, -10*day, errDown), true)
}

// origin answers in the process, with a status that the test sets.
type origin struct{ status int }

func (o *origin) RoundTrip(req *http.Request) (*http.Response, error) {
	if o.status == 0 {
		return nil, middleware.Throttled(errors.New("busy"), 0)
	}
	w := httptest.NewRecorder()
	w.Header().Set("Etag", `"1"`)
	w.Header().Set("X-Next-Page", "2")
	w.WriteHeader(o.status)
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

func (r *rig) checkHTTP(name string) {
	backend := new(origin)
	transport := testrig.Must(httpclient.New(r.cache, name, perUser, backend, nil))
	send := func(status int, method, path string, header ...string) (result middleware.Result, nextPage string) {
		backend.status = status
		req := testrig.Must(http.NewRequestWithContext(asUser(r.Context(), "ann"), method, "http://bank.invalid/"+path, nil))
		for i := 0; i < len(header); i += 2 {
			req.Header.Set(header[i], header[i+1])
		}
		defer r.flush()
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return result, ""
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		testrig.Check(r.T, resp.Body.Close())
		return httpclient.ResultOf(resp), resp.Header.Get("X-Next-Page")
	}
	const get = http.MethodGet
	for path, withdraw := range map[string]func(path string){
		"variant": func(path string) { send(403, get, path, "Accept-Language", "en-GB") },
		"head":    func(path string) { send(451, http.MethodHead, path) },
		"post":    func(path string) { send(200, http.MethodPost, path) },
	} {
		send(200, get, path, "Accept-Language", "en")
		_, next := send(0, get, path, "Accept-Language", "en")
		equal(r.T, path+": a replayed header", next, "2")
		withdraw(path)
		result, _ := send(0, get, path, "Accept-Language", "en")
		equal(r.T, path+": afterwards", result.Origin, middleware.None)
	}

	send(200, get, "polled", "Cookie", "org=A")
	time.Sleep(time.Minute)
	send(304, get, "polled", "Cookie", "org=A", "If-None-Match", `"1"`)
	result, _ := send(0, get, "polled", "Cookie", "org=A")
	equal(r.T, "renewed by a 304", result.Origin == middleware.Fallback && result.Age < time.Second, true)
	result, _ = send(0, get, "polled", "Cookie", "org=B")
	equal(r.T, "another tenant", result.Origin, middleware.None)
}
