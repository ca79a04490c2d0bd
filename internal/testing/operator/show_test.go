package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

func as(user string) middleware.Scope {
	return middleware.PerUser(func(context.Context) string { return user })
}

func wantShown(t *testing.T, cache *middleware.Cache, user string, want ...string) {
	t.Helper()
	var got []string
	for _, a := range testrig.Must(cache.ShowUser(t.Context(), user)) {
		got = append(got, string(testrig.Must(a.MarshalJSON())))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnHTTPAnswerIsShownToAnotherProgram(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, "<p>Hello, Ann</p>")
	}))
	defer server.Close()
	teststore.Each(t, func(t *testing.T, location string) {
		cache, _ := testrig.NewCache(t, teststore.Open(t, location), middleware.Options{})
		client := http.Client{Transport: testrig.Must(httpclient.New(cache, "web", as("ann"), server.Client().Transport, nil))}
		resp, err := client.Do(testrig.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)))
		testrig.Check(t, err)
		_, err = io.Copy(io.Discard, resp.Body)
		testrig.Check(t, errors.Join(err, resp.Body.Close(), cache.Flush(t.Context())))

		other, _ := testrig.NewCache(t, teststore.Open(t, location), middleware.Options{})
		answers := testrig.Must(other.ShowUser(t.Context(), "ann"))
		const want = `{"status":200,"header":"Content-Type: text/html\n","body":"<p>Hello, Ann</p>",`
		if len(answers) != 1 || !strings.HasPrefix(string(answers[0].Value), want) {
			t.Errorf("got %s", answers[0].Value)
		}
		wantShown(t, other, "bob")
	})
}

func TestWithdrawnAndDamagedAnswersAreMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, db := t.Context(), memstore.New()
		cache, _ := testrig.NewCache(t, db.Open(), middleware.Options{})
		balances := testrig.Must(middleware.NewMethod[int, int](cache, "balance", as("ann"), nil))
		for key := range 3 {
			_, _, err := balances.Do(ctx, key, func(context.Context, int) (int, error) { return key, nil })
			testrig.Check(t, err)
			time.Sleep(time.Minute)
		}
		testrig.Check(t, balances.Forget(ctx, 1))
		testrig.Check(t, cache.Purge(ctx, "balance", time.Now().Add(-time.Hour), time.Now().Add(-150*time.Second)))
		wantShown(t, cache, "ann",
			`{"method":"balance","age_seconds":60,"answered_at":"2000-01-01T00:02:00Z","value":2}`,
			`{"method":"balance","age_seconds":180,"answered_at":"2000-01-01T00:00:00Z","withdrawn":"purged","value":0}`)

		for _, key := range db.Keys("balance") {
			junk := store.Mutation{Op: store.Put, Table: "balance", Key: key, Stamp: time.Now().UnixMicro(), Cell: []byte("junk")}
			testrig.Check(t, errors.Join(db.Write(ctx, []store.Mutation{junk})...))
		}
		const damaged = `{"method":"balance","age_seconds":0,"answered_at":"2000-01-01T00:03:00Z","unreadable":"corrupt"}`
		wantShown(t, cache, "ann", damaged, damaged)
	})
}
