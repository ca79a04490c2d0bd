package httpclient_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/middleware"
)

func (f *fixture) set(s breaker.State) {
	f.t.Helper()
	if err := f.transport.SetState(s); err != nil {
		f.t.Fatal(err)
	}
}

func TestSoftTimeoutServesEarlyAndSavesLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, setup{offline: true, opts: httpclient.Options{SoftTimeout: time.Second}})
		f.save("old")
		f.handle(func(w http.ResponseWriter, r *http.Request) {
			if time.Sleep(2 * time.Second); r.Context().Err() == nil {
				flush(w, "new"+r.Header.Get("X-Reused"))
			}
		})
		ctx, cancel := context.WithCancel(t.Context())
		var sent *http.Request
		if r := f.wantStored("old", within(ctx), func(r *http.Request) { sent = r }); r.Reason != middleware.ReasonSlow {
			t.Errorf("the reason is %v", r.Reason)
		}
		cancel()
		sent.Header.Set("X-Reused", "the caller owns its request again")
		time.Sleep(2 * time.Second)
		f.down()
		f.wantStored("new")
	})
}

func TestResponsesThatNobodyGetsAreClosed(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		delay  time.Duration
	}{"error page": {503, 0}, "late error page": {503, 2 * time.Second}, "late answer": {202, 2 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			var page *trackedBody
			f := newFixture(t, setup{offline: true, opts: httpclient.Options{SoftTimeout: time.Second}, inner: func(next http.RoundTripper) http.RoundTripper {
				return roundTripper(func(req *http.Request) (*http.Response, error) {
					if page == nil {
						return next.RoundTrip(req)
					}
					time.Sleep(c.delay)
					return &http.Response{StatusCode: c.status, Body: page}, nil
				})
			}})
			f.save("good")
			page = &trackedBody{Reader: strings.NewReader("page")}
			f.wantStored("good")
			if time.Sleep(time.Minute); !page.closed.Load() {
				t.Errorf("%s: the body was left open", name)
			}
		})
	}
}

func TestCallerCanEndAStreamThatBeganInTheBackground(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{SoftTimeout: time.Second}})
	f.handle(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		partial("", hang)(w, r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	body := f.open(within(ctx))
	cancel()
	if _, err := io.ReadAll(body); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestReversedReadsTheStoreFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, setup{offline: true, opts: httpclient.Options{RefreshAfter: time.Minute}})
		f.set(breaker.Reversed)
		f.save("first")
		f.answer(200, "second")
		f.wantStored("first")
		time.Sleep(2 * time.Minute)
		f.wantStored("first")
		synctest.Wait()
		f.wantStored("second")
	})
}

func TestReversedMissesShareOnlyWhatWasSaved(t *testing.T) {
	for _, c := range []struct {
		status       int
		cacheControl string
		hits         int32
	}{{200, "", 1}, {200, "no-store", 5}, {404, "", 5}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, setup{offline: true})
			f.set(breaker.Reversed)
			f.handle(func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(time.Second)
				w.Header().Set("Cache-Control", c.cacheControl)
				w.WriteHeader(c.status)
				flush(w, "page")
			})
			var wg sync.WaitGroup
			for range 5 {
				wg.Go(func() {
					if r := f.do(); r.status != c.status || r.body != "page" {
						t.Errorf("%v: got %d %q, %v", c, r.status, r.body, r.err)
					}
				})
			}
			if wg.Wait(); f.hits.Load() != c.hits {
				t.Errorf("%v: the backend was asked %d times", c, f.hits.Load())
			}
		})
	}
}

func TestSetStateOverrulesEachHost(t *testing.T) {
	f := newFixture(t, setup{offline: true, opts: httpclient.Options{Breaker: &breaker.Options{ConsecutiveFailures: 1, OpenFor: time.Hour}}})
	f.save("good")
	f.set(breaker.Open)
	f.wantStored("good")
	f.set(breaker.Closed)
	f.down()
	f.wantStored("good")
	if got := f.cache.Stats().Methods["test"].State; got != breaker.Open {
		t.Errorf("Stats has the state %v", got)
	}
	f.set(breaker.Forced)
	f.save("asked despite the open circuit")
}

func TestModeOffHoldsNothingBack(t *testing.T) {
	f := newFixture(t, setup{opts: httpclient.Options{Timeout: time.Hour}})
	f.save("good")
	if err := f.cache.SetMode(t.Context(), "test", middleware.ModeOff, time.Hour); err != nil {
		t.Fatal(err)
	}
	f.wantMiss()
	f.handle(partial("100", hang))
	if got, err := io.ReadAll(io.LimitReader(f.open(), 4)); string(got) != "half" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestForgetAndErase(t *testing.T) {
	f := newFixture(t, setup{perUser: true})
	for _, name := range []string{"ann", "bob", "eve"} {
		f.save(name, user(name), header("Accept", "text/plain"))
	}
	if err := errors.Join(f.transport.Forget(f.request(user("ann"))), f.cache.EraseUser(t.Context(), "bob")); err != nil {
		t.Fatal(err)
	}
	f.wantMiss(user("ann"), header("Accept", "text/plain"))
	f.wantMiss(user("bob"), header("Accept", "text/plain"))
	f.wantStored("eve", user("eve"), header("Accept", "text/plain"))
	if f.transport.Forget(f.request()) == nil {
		t.Error("Forget with no user claimed success")
	}
}

func TestWarmReportsWhatWasNotSaved(t *testing.T) {
	f := newFixture(t, setup{})
	f.answer(200, "good", "Cache-Control", "no-store")
	report, err := middleware.Warm(t.Context(), f.cache, slices.Values([]string{"/item"}), func(ctx context.Context, p string) error {
		return f.do(within(ctx), path(p)).err
	}, nil)
	if err != nil || report.Failed != 1 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestReadinessNamesTheUniqueHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, setup{offline: true})
		for i := range 200 {
			id := strconv.Itoa(i)
			f.save("good", path("/item?page="+strconv.Itoa(i%3)), header("Accept", "*/*"), header("X-Nonce", id), header("X-Request-Id", id))
		}
		time.Sleep(time.Minute)
		r := f.cache.Stats().Methods["test"].Readiness
		if diff := cmp.Diff([]string{"header X-Nonce"}, r.UniqueParts); diff != "" || r.Share != 0 {
			t.Errorf("share %v, %s", r.Share, diff)
		}
		f.wantLog("X-Nonce")
	})
}

func TestTrackSeesAFallback(t *testing.T) {
	f := newFixture(t, setup{})
	ctx, tracker := middleware.Track(t.Context())
	if f.save("good", within(ctx)); tracker.FellBack() {
		t.Error("a good answer was tracked as a fallback")
	}
	f.down()
	if f.wantStored("good", within(ctx)); !tracker.FellBack() {
		t.Error("the fallback was not tracked")
	}
}
