package breaker_test

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/breaker"
)

type fixture struct {
	*breaker.Breaker
	t *testing.T
}

// run tests a new breaker in fake time.
func run(t *testing.T, opts *breaker.Options, test func(*testing.T, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b, err := breaker.New(opts)
		if err != nil {
			t.Fatal(err)
		}
		test(t, fixture{b, t})
	})
}

func (f fixture) permit() breaker.Permit {
	f.t.Helper()
	p, err := f.Allow()
	if err != nil {
		f.t.Fatalf("call refused: %v", err)
	}
	return p
}

// play makes one call for each letter: s succeeds and f fails.
func (f fixture) play(results string, times int) {
	f.t.Helper()
	for _, r := range strings.Repeat(results, times) {
		if p := f.permit(); r == 's' {
			p.Success()
		} else {
			p.Failure("timeout")
		}
	}
}

func (f fixture) awaitProbe() {
	f.t.Helper()
	f.play("f", 5)
	time.Sleep(5 * time.Second)
}

func (f fixture) set(s breaker.State) {
	f.t.Helper()
	if err := f.Set(s); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) want(s breaker.State) {
	f.t.Helper()
	if got := f.State(); got != s {
		f.t.Fatalf("state is %v, want %v", got, s)
	}
}

func (f fixture) wantRefusal(kind string) {
	f.t.Helper()
	_, err := f.Allow()
	if open, ok := errors.AsType[*breaker.OpenError](err); !ok || open.Kind != kind || !errors.Is(err, breaker.ErrOpen) {
		f.t.Fatalf("got %v, want a refusal of kind %q", err, kind)
	}
}

func (f fixture) do(ctx context.Context, call func() error) error {
	_, err := breaker.Do(ctx, f.Breaker, func(context.Context) (int, error) { return 0, call() })
	return err
}

func (f fixture) cancelledCall() {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	_ = f.do(ctx, func() error { cancel(); return errors.New("request canceled") })
}

func TestTripsOnFailuresInARow(t *testing.T) {
	run(t, nil, func(_ *testing.T, b fixture) {
		b.play("ffffs", 1)
		b.play("ff", 1)
		time.Sleep(time.Minute) // time does not end a streak
		b.play("ff", 1)
		b.want(breaker.Closed)
		b.play("f", 1)
		b.want(breaker.Open)
		time.Sleep(5*time.Second - 1)
		b.wantRefusal("timeout")
	})
}

func TestFailureRate(t *testing.T) {
	t.Run("needs enough calls", func(t *testing.T) {
		run(t, nil, func(_ *testing.T, b fixture) {
			b.play("sf", 9)
			b.want(breaker.Closed)
			b.play("sf", 1)
			b.want(breaker.Open)
		})
	})
	t.Run("recent successes count", func(t *testing.T) {
		run(t, nil, func(_ *testing.T, b fixture) {
			b.play("s", 1000)
			time.Sleep(9 * time.Second)
			b.play("sfff", 100)
			b.want(breaker.Closed)
		})
	})
	t.Run("old successes do not", func(t *testing.T) {
		run(t, nil, func(_ *testing.T, b fixture) {
			b.play("s", 1000)
			time.Sleep(10 * time.Second)
			b.play("sf", 10)
			b.want(breaker.Open)
		})
	})
	t.Run("old failures do not", func(t *testing.T) {
		run(t, nil, func(_ *testing.T, b fixture) {
			for range 10 {
				b.play("sf", 9)
				time.Sleep(10 * time.Second)
			}
			b.want(breaker.Closed)
		})
	})
	t.Run("can be off", func(t *testing.T) {
		run(t, &breaker.Options{FailureRate: -1, ConsecutiveFailures: -1}, func(_ *testing.T, b fixture) {
			b.play("f", 100)
			b.want(breaker.Closed)
		})
	})
}

func TestSlowCallsTrip(t *testing.T) {
	run(t, &breaker.Options{SlowCall: 100 * time.Millisecond, MinCalls: 4}, func(_ *testing.T, b fixture) {
		slow := func() { p := b.permit(); time.Sleep(100 * time.Millisecond); p.Success() }
		b.play("s", 2)
		slow()
		b.want(breaker.Closed)
		slow()
		b.wantRefusal(breaker.KindSlow)
		time.Sleep(5 * time.Second)
		slow()
		b.want(breaker.Open)
		time.Sleep(10 * time.Second)
		b.play("s", 1)
		b.want(breaker.Closed)
	})
}

func TestCancelledCallsAreNotCounted(t *testing.T) {
	run(t, nil, func(_ *testing.T, b fixture) {
		b.play("f", 4)
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(b.cancelledCall)
		}
		wg.Wait()
		b.want(breaker.Closed)
		b.play("f", 1) // the streak is still four
		b.want(breaker.Open)
	})
}

func TestLostProbeIsReplaced(t *testing.T) {
	t.Run("hangs", func(t *testing.T) {
		run(t, nil, func(t *testing.T, b fixture) {
			b.awaitProbe()
			hung := b.permit()
			time.Sleep(10*time.Second - 1)
			b.wantRefusal("timeout")
			time.Sleep(time.Nanosecond)
			second := b.permit()
			if !second.Probe() {
				t.Error("the second call is not a probe")
			}
			hung.Ignore() // must not free the second probe's place
			b.wantRefusal("timeout")
			time.Sleep(10 * time.Second)
			b.permit()
			second.Success() // overdue, but the backend has answered
			b.want(breaker.Closed)
		})
	})
	t.Run("panics", func(t *testing.T) {
		run(t, nil, func(t *testing.T, b fixture) {
			b.awaitProbe()
			defer func() {
				if recover() != "boom" {
					t.Error("the panic did not reach the caller")
				}
				b.wantRefusal("panic")
				time.Sleep(10 * time.Second)
				b.permit()
			}()
			_ = b.do(t.Context(), func() error { panic("boom") })
		})
	})
	t.Run("is cancelled", func(t *testing.T) {
		run(t, nil, func(_ *testing.T, b fixture) {
			b.awaitProbe()
			b.cancelledCall()
			b.want(breaker.HalfOpen)
			b.permit()
			b.wantRefusal("timeout")
		})
	})
}

func TestProbeThatFindsNothingCloses(t *testing.T) {
	run(t, nil, func(t *testing.T, b fixture) {
		b.awaitProbe()
		if err := b.do(t.Context(), func() error { return sql.ErrNoRows }); !errors.Is(err, sql.ErrNoRows) {
			t.Fatalf("got %v", err)
		}
		b.want(breaker.Closed)
	})
}

func TestLateResultsChangeNothing(t *testing.T) {
	run(t, nil, func(_ *testing.T, b fixture) {
		var early []breaker.Permit
		for range 8 {
			early = append(early, b.permit())
		}
		b.play("f", 5)
		early[0].Success()
		b.want(breaker.Open)
		time.Sleep(5 * time.Second)
		probe := b.permit()
		early[1].Success()
		early[2].Failure("late")
		b.want(breaker.HalfOpen)
		probe.Success()
		for _, p := range early[3:] {
			p.Failure("late")
		}
		b.want(breaker.Closed)
	})
}

func TestStatesSetByHandLast(t *testing.T) {
	run(t, nil, func(t *testing.T, b fixture) {
		b.set(breaker.Forced)
		b.play("f", 100)
		time.Sleep(24 * time.Hour)
		b.want(breaker.Forced)

		b.set(breaker.Open)
		time.Sleep(24 * time.Hour)
		b.wantRefusal(breaker.KindHeld)

		b.set(breaker.Reversed)
		b.play("f", 5)
		b.wantRefusal("timeout")
		b.want(breaker.Reversed)
		time.Sleep(24 * time.Hour)
		b.play("s", 2)
		b.want(breaker.Reversed)

		b.set(breaker.Closed)
		b.play("f", 5)
		b.want(breaker.Open)
		b.set(breaker.Reversed) // the backend is still down
		b.wantRefusal("timeout")

		for _, s := range []breaker.State{breaker.HalfOpen, 9} {
			if b.Set(s) == nil {
				t.Errorf("Set(%v) was accepted", s)
			}
		}
	})
}

func TestOneOfManyCallersProbes(t *testing.T) {
	run(t, nil, func(t *testing.T, b fixture) {
		b.awaitProbe()
		var reached atomic.Int32
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				_ = b.do(t.Context(), func() error { reached.Add(1); time.Sleep(time.Second); return nil })
			})
		}
		wg.Wait()
		if n := reached.Load(); n != 1 {
			t.Errorf("%d calls reached the backend, want 1", n)
		}
	})
}

func TestListenersMayCallTheBreaker(t *testing.T) {
	run(t, nil, func(t *testing.T, b fixture) {
		b.Watch(func(tr breaker.Transition) {
			b.Watch(func(breaker.Transition) {})()
			if tr.To == breaker.Open {
				b.wantRefusal("timeout")
				b.set(breaker.Forced)
			}
		})
		var got []string
		stop := b.Watch(func(tr breaker.Transition) { got = append(got, tr.From.String()+">"+tr.To.String()) })
		b.play("f", 5)
		stop()
		b.set(breaker.Closed)
		if diff := cmp.Diff([]string{"closed>open", "open>forced"}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestPanickingListenerSilencesNoOther(t *testing.T) {
	run(t, &breaker.Options{OnChange: func(breaker.Transition) { panic("boom") }}, func(t *testing.T, b fixture) {
		heard := 0
		b.Watch(func(breaker.Transition) { heard++ })
		for _, s := range []breaker.State{breaker.Forced, breaker.Closed} {
			func() {
				defer func() { _ = recover() }()
				b.set(s)
			}()
		}
		if heard != 2 {
			t.Errorf("heard %d transitions, want 2", heard)
		}
	})
}

func TestConcurrentTransitionsArriveOnceInOrder(t *testing.T) {
	last, n := breaker.Closed, 0 // unguarded: listeners run one at a time
	b, err := breaker.New(&breaker.Options{ConsecutiveFailures: 1, MaxOpenFor: 1, OnChange: func(tr breaker.Transition) {
		if tr.From != last {
			t.Errorf("transition from %v follows one to %v", tr.From, last)
		}
		last = tr.To
		n++
	}})
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 2000 {
				if p, _ := b.Allow(); i%2 == 0 {
					p.Failure("x")
				} else {
					p.Success()
				}
			}
		})
	}
	wg.Wait()
	if n == 0 || last != b.State() {
		t.Errorf("%d transitions ended at %v, but the state is %v", n, last, b.State())
	}
}

func TestWaitIsCappedAndResets(t *testing.T) {
	var wait time.Duration
	run(t, &breaker.Options{OnChange: func(tr breaker.Transition) { wait = tr.OpenFor }}, func(t *testing.T, b fixture) {
		b.awaitProbe()
		full, distinct := 5*time.Second, map[time.Duration]bool{}
		for range 10_000 {
			b.play("f", 1)
			if full = min(2*full, 15*time.Second); wait > full || wait < full*4/5 {
				t.Fatalf("open for %v, want up to a fifth less than %v", wait, full)
			}
			distinct[wait] = true
			time.Sleep(wait - 1)
			b.wantRefusal("timeout")
			time.Sleep(time.Nanosecond)
		}
		if len(distinct) < 100 {
			t.Errorf("only %d distinct waits", len(distinct))
		}
		b.play("sfffff", 1)
		if wait != 5*time.Second {
			t.Errorf("open for %v after recovery, want 5s", wait)
		}
	})
}

func TestHugeWaitDoesNotOverflow(t *testing.T) {
	run(t, &breaker.Options{OpenFor: math.MaxInt64}, func(_ *testing.T, b fixture) {
		time.Sleep(time.Hour)
		b.play("f", 5)
		b.wantRefusal("timeout")
	})
}

func TestCallsDoNotAllocate(t *testing.T) {
	b, _ := breaker.New(&breaker.Options{OpenFor: time.Hour})
	call := func() { p, _ := b.Allow(); p.Success() }
	closed := testing.AllocsPerRun(1000, call)
	fixture{b, t}.play("f", 5)
	if open := testing.AllocsPerRun(1000, call); closed != 0 || open != 0 {
		t.Errorf("%v allocations closed and %v open, want none", closed, open)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for _, c := range []struct {
		field string
		opts  breaker.Options
	}{
		{"FailureRate", breaker.Options{FailureRate: 50}},
		{"FailureRate", breaker.Options{FailureRate: math.NaN()}},
		{"SlowCall", breaker.Options{SlowRate: 0.5}},
		{"SlowRate", breaker.Options{SlowCall: 1, SlowRate: 2}},
		{"MinCalls", breaker.Options{MinCalls: -1}},
		{"Window", breaker.Options{Window: 10}},
		{"OpenFor", breaker.Options{OpenFor: -1}},
		{"MaxOpenFor", breaker.Options{OpenFor: time.Minute, MaxOpenFor: time.Second}},
		{"ProbeTimeout", breaker.Options{ProbeTimeout: -1}},
	} {
		if _, err := breaker.New(&c.opts); err == nil || !strings.Contains(err.Error(), c.field) {
			t.Errorf("%+v: got %v, want an error that names %s", c.opts, err, c.field)
		}
	}
}

func BenchmarkClosed(b *testing.B) {
	br, _ := breaker.New(nil)
	for b.Loop() {
		p, _ := br.Allow()
		p.Success()
	}
}
