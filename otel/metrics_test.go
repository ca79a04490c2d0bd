package otel_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/middleware"
)

// metrics returns the value of every series. A histogram has a count and a sum.
func (r *rig) metrics() map[string]float64 {
	var data metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &data); err != nil {
		r.t.Fatal(err)
	}
	values := map[string]float64{}
	put := func(name string, attrs attribute.Set, v float64) {
		values[strings.TrimSpace(name+" "+brief(attrs.ToSlice()))] = v
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch d := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range d.DataPoints {
					put(m.Name, p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range d.DataPoints {
					put(m.Name, p.Attributes, p.Value)
				}
			case metricdata.Histogram[float64]:
				for _, p := range d.DataPoints {
					put(m.Name+":count", p.Attributes, float64(p.Count))
					put(m.Name+":sum", p.Attributes, p.Sum)
					put(m.Name+":top", p.Attributes, slices.Max(p.Bounds))
				}
			}
		}
	}
	return values
}

func (r *rig) wantMetrics(want map[string]float64) {
	r.t.Helper()
	got := r.metrics()
	for series, value := range want {
		if v, ok := got[series]; !ok || v < value*0.999 || v > value*1.001 {
			r.t.Errorf("%s = %v (present: %v), want %v", series, v, ok, value)
		}
	}
	if r.t.Failed() {
		r.t.Log(strings.Join(slices.Sorted(maps.Keys(got)), "\n"))
	}
}

func TestTheMetricsOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.MethodOptions{})
		r.seed(10 * time.Minute)
		if v, ok := r.metrics()["lastgood.readiness method=offer"]; ok {
			t.Errorf("an idle method has the readiness %v", v)
		}
		r.call(t.Context(), time.Second, statusError(503))
		r.call(t.Context(), time.Second, statusError(503))
		r.call(t.Context(), time.Second, statusError(400))
		synctest.Wait()
		r.wantMetrics(map[string]float64{
			"lastgood.calls method=offer origin=backend":                 1,
			"lastgood.calls method=offer origin=backend reason=rejected": 1,
			"lastgood.calls method=offer origin=fallback reason=outage":  2,
			"lastgood.calls method=offer origin=none reason=outage":      0,
			"lastgood.call.duration:sum method=offer origin=fallback":    2,
			"lastgood.call.duration:count method=offer origin=backend":   2,
			"lastgood.fallback.age:sum method=offer reason=outage":       601 + 602,
			"lastgood.fallback.age:top method=offer reason=outage":       500 * 86400,
			"lastgood.writes method=offer result=written":                1,
			"lastgood.breaker.state breaker.state=closed method=offer":   1,
			"lastgood.readiness method=offer":                            1,
			"lastgood.readiness.calls method=offer":                      3,
			"lastgood.readiness.age method=offer quantile=0.5":           601,
			"lastgood.queue.size":                                        0,
			"lastgood.memory.size":                                       0,
		})
	})
}

func TestAnswersTooOldToServeAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.MethodOptions{MaxAge: time.Second})
		r.seed(time.Minute)
		r.call(t.Context(), 0, statusError(503))
		r.wantMetrics(map[string]float64{"lastgood.unusable method=offer reason=too_old": 1})
	})
}

func TestWhatCloseLostIsStillExported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, middleware.MethodOptions{})
		r.store.Fail(errors.New(secret), memstore.Write)
		r.call(t.Context(), 0, nil)
		time.Sleep(5 * time.Second)
		got := r.metrics()
		for _, series := range []string{
			"lastgood.queue.size", "lastgood.queue.length", "lastgood.writes method=offer result=retried",
			"lastgood.store.duration:count db.operation.name=write db.system.name=memory error.type=*errors.errorString",
		} {
			if got[series] == 0 {
				t.Errorf("with the store down, %s is zero among %v", series, got)
			}
		}
		if r.cache.Close() == nil {
			t.Fatal("Close lost nothing")
		}
		if _, ok := r.metrics()["lastgood.queue.size"]; ok {
			t.Error("a closed cache still has a queue")
		}

		// Counters go on from where closed caches left them, and open ones add up.
		for range 2 {
			r.open(middleware.MethodOptions{})
			r.seed(0)
		}
		r.wantMetrics(map[string]float64{
			"lastgood.writes method=offer reason=closed result=skipped": 1,
			"lastgood.writes method=offer result=written":               2,
			"lastgood.breaker.state breaker.state=closed method=offer":  2,
		})
	})
}
