package httpclient_test

import (
	"errors"
	"net/http"
	"testing"

	"go.opentelemetry.io/otel/baggage"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

// followsRedirects is built as retrying transports often are, on a client of its own.
func followsRedirects(next http.RoundTripper) http.RoundTripper {
	return roundTripper((&http.Client{Transport: next}).Do)
}

func redirecting(status int, page string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/item" {
			http.Redirect(w, r, "/elsewhere", status)
			return
		}
		flush(w, page)
	}
}

func TestLoginPageThatAnInnerTransportWasSentToIsNotSaved(t *testing.T) {
	f := newFixture(t, setup{perUser: true, inner: followsRedirects})
	ann := user("ann")
	f.save("balance", ann)
	f.handle(redirecting(http.StatusFound, "please log in"))
	f.wantLive("please log in", ann)
	f.down()
	f.wantStored("balance", ann)
	f.wantLog("temporary redirect")

	f.handle(redirecting(http.StatusMovedPermanently, "moved"))
	f.wantLive("moved", ann)
	f.down()
	f.wantStored("moved", ann)
}

func TestPageThatTheCallersClientWasSentToIsSavedUnderItsOwnURL(t *testing.T) {
	f := newFixture(t, setup{perUser: true})
	f.handle(redirecting(http.StatusFound, "page"))
	f.wantLive("page", user("ann"))
	f.down()
	f.wantStored("page", user("ann"), path("/elsewhere"), header("Referer", f.url+"/item"))
}

func TestInnerTransportCanRefuseAFallback(t *testing.T) {
	errLocked := errors.New("the user is locked out")
	for i, mark := range []func(error) error{middleware.Gone, middleware.Rejected} {
		var refusal error
		f := newFixture(t, setup{offline: true, inner: func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if refusal != nil {
					return nil, refusal
				}
				return next.RoundTrip(r)
			})
		}})
		f.save("balance")
		refusal = mark(errLocked)
		if r := f.do(); !errors.Is(r.err, errLocked) {
			t.Errorf("got %q and error %v, want the refusal", r.body, r.err)
		}
		refusal = nil
		if f.down(); i == 0 {
			f.wantMiss()
		} else {
			f.wantStored("balance")
		}
	}
}

func TestInnerBaggageSeparatesOneUsersTenants(t *testing.T) {
	sendsBaggage := func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.Header.Set("Baggage", baggage.FromContext(r.Context()).String())
			resp, err := next.RoundTrip(r)
			resp.Request = r
			return resp, err
		})
	}
	in := func(members string) edit {
		return func(r *http.Request) {
			within(baggage.ContextWithBaggage(r.Context(), testrig.Must(baggage.Parse(members))))(r)
		}
	}
	for _, ignored := range [][]string{nil, {"Baggage"}} {
		s := setup{perUser: true, inner: sendsBaggage, opts: httpclient.Options{IgnoreHeaders: ignored}}
		inBothTiers(t, s, func(_ *testing.T, f *fixture) {
			f.save("A's", user("ann"), in("org=A"))
			f.down()
			f.wantStored("A's", user("ann"), in("org=A"))
			if ignored == nil {
				f.wantMiss(user("ann"), in("org=B"))
			} else {
				f.wantStored("A's", user("ann"), in("org=B"))
			}
		})
	}
}
