package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/httpclient"
	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func TestForgettingAURLSucceedsOnlyIfTheStoreHasTheDelete(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		s := start(t, mem, middleware.Options{QueueBytes: 1 << 10})
		rt := testrig.Must(httpclient.New(s.cache, "web", middleware.Shared(), nil, nil))
		testrig.Check(t, s.cache.Init(t.Context()))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		req := testrig.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://host.invalid/", nil))

		mem.Slow(time.Second, memstore.Write)
		for key := range 10 {
			s.gone(fmt.Sprint(key))
		}
		testrig.Check(t, rt.Forget(req))
		if mem.Mutations("web") == 0 {
			t.Error("with the queue full of deletes, Forget returned nil and stored nothing")
		}
		testrig.Check(t, s.cache.Close())
		if err := rt.Forget(req); !errors.Is(err, middleware.ErrClosed) {
			t.Errorf("after Close, Forget returned %v", err)
		}
	})
}
