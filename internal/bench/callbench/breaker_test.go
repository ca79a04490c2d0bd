//go:build unix

package callbench

import (
	"context"
	"testing"
	"time"

	resiliency "github.com/eapache/go-resiliency/breaker"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/sony/gobreaker/v2"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func BenchmarkBreaker(b *testing.B) {
	ours := testrig.Must(breaker.New(nil))
	failsafe := circuitbreaker.NewWithDefaults[any]()
	sony := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
	eapache := resiliency.New(5, 1, 5*time.Second)
	for _, load := range []load{serial, parallel} {
		row := func(name string, call func(int)) {
			b.Run(load.name+"/"+name, func(b *testing.B) { load.run(b, func(_ context.Context, i int) { call(i) }, func() {}) })
		}
		row("lastgood", func(int) { testrig.Must(ours.Allow()).Success() })
		row("failsafe", func(int) {
			if !failsafe.TryAcquirePermit() {
				panic("open")
			}
			failsafe.RecordSuccess()
		})
		row("gobreaker", func(int) { testrig.Must(sony.Execute(func() (struct{}, error) { return struct{}{}, nil })) })
		row("resiliency", func(int) { testrig.Must(0, eapache.Run(func() error { return nil })) })
	}
}
