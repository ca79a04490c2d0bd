package incidents

import (
	"errors"
	"net/http"
	"time"
)

// moreRows are varied as the scoreboard's rows are.
var moreRows = []row{
	{"18", "hung_key", "hangs on one key, which ten clients retry", false, hungKey},
	{"19", "hung_minor_route", "hangs on a route with a third of the traffic", false, hungRoute(false)},
	{"20", "hung_main_route", "hangs on a route with two thirds of the traffic", false, hungRoute(true)},
	{"21", "burst_queue", "gets 600 calls at once, and needs 0.6 s to work through them", false, burstQueue},
	{"22", "slower_for_good", "takes 400 ms from now on", false, slowerForGood},
	{"23", "slightly_flaky", "fails 20% of calls at random", false, flaky(0.2)},
}

// scriptedRows need the standard setting.
var scriptedRows = []row{
	{"24", "lost_connection", "loses one connection with ten calls in flight", false, lostConnection},
	{"25", "bad_then_good", "is asked for a bad key and then a good one, each minute for a day", false, badThenGood},
	{"26", "hang_after_slow_answer", "gives one answer in 3 s, then hangs on callers with 500 ms", false, hangAfterSlow},
	{"27", "retry_after", "answers 429 with Retry-After: 60", false, retryAfter},
	{"28", "crowd_after_probe", "gets 200 callers at once just after a good probe", false, crowdAfterProbe},
	{"29", "faster_then_slow", "took 2 s, has been quick for ten minutes, and takes 2 s again", false, fasterThenSlow},
}

func hungKey(s setting) *scenario {
	sc := s.failing(hang(), func(c *call, _ time.Duration) bool { return c.scripted })
	sc.script = func(r *run) {
		for range 10 {
			r.callers.Go(func() {
				for r.now() < s.span() {
					r.do(r.scripted(unstoredKey))
					time.Sleep(100 * time.Millisecond)
				}
			})
		}
	}
	sc.figures = func(cs calls) []figure {
		return []figure{cs.between(0, s.span()).share(isFresh).atLeast("other keys fresh", 99), storedAnswered(cs)}
	}
	return sc
}

// hungRoute has row 6's goal while most calls are healthy. When most hang, the backend as a whole is behind and any
// stored key may be shed, so only the standing rule protects the other route.
func hungRoute(main bool) func(setting) *scenario {
	return func(s setting) *scenario {
		sc := s.failing(hang(), func(c *call, _ time.Duration) bool { return mainRoute(c.key) == main })
		sc.figures = func(cs calls) []figure {
			others := cs.between(0, s.span()).where(func(c *call) bool { return mainRoute(c.key) != main })
			figures := []figure{others.share(isAnswered).atLeast("other routes answered", 100), storedAnswered(cs)}
			if !main {
				figures = append(figures, others.share(isFresh).atLeast("other routes fresh", 95))
			}
			return figures
		}
		return sc
	}
}

// burstQueue is row 2 against a backend with a limit. One burst is not evidence, so once its queue has gone, calls
// must be fresh.
func burstQueue(s setting) *scenario {
	sc := bursts(s)
	sc.capacity = 900 + s.rate
	sc.figures = func(cs calls) []figure {
		cs = cs.between(0, min(s.span(), time.Minute))
		calm := cs.where(func(c *call) bool { return (c.start+5*time.Second)%(10*time.Second) > 2*time.Second })
		return []figure{
			cs.share(isAnswered).atLeast("answered", 100), calm.share(isFresh).atLeast("fresh between bursts", 99),
		}
	}
	return sc
}

// slowerForGood must become the new usual. Row 15 sheds for a minute, and this allows five.
func slowerForGood(s setting) *scenario {
	sc := s.incident(func(c *call, _ time.Duration) reply { return c.answerIn(400 * time.Millisecond) })
	from := 5*time.Minute + 8*s.lag()
	sc.phases = []phase{{from + 10*time.Second + 4*s.lag(), s.rate}}
	sc.figures = func(cs calls) []figure {
		return []figure{cs.between(from, forever).share(isFresh).atLeast("fresh after 5 min", 99), storedAnswered(cs)}
	}
	return sc
}

func lostConnection(s setting) *scenario {
	const lostAt = time.Second
	s.latency = 100 * time.Millisecond
	sc := s.incident(func(c *call, now time.Duration) reply {
		r := c.answerIn(s.latency)
		if now < lostAt && now+r.after >= lostAt {
			return reply{after: lostAt - now, err: errors.New("http2: client connection lost")}
		}
		return r
	})
	sc.phases = []phase{{20 * time.Second, s.rate}}
	sc.script = func(r *run) {
		r.sleepUntil(lostAt - 10*time.Millisecond)
		for key := range 10 {
			r.launch(r.scripted(key))
		}
	}
	sc.figures = func(cs calls) []figure {
		return []figure{cs.between(lostAt, forever).share(isFresh).atLeast("fresh afterwards", 99.9), storedAnswered(cs)}
	}
	return sc
}

// badThenGood begins with an outage, which opens the circuit. Then the bad key is always first in line for the probe.
func badThenGood(s setting) *scenario {
	const back, goodKey = 10 * time.Second, unstoredKey + 1
	sc := s.failing(failWith(http.StatusInternalServerError), func(c *call, now time.Duration) bool {
		return now < back || c.key == unstoredKey
	})
	// The good key may lose one run to the bad one's probe, and so the first counts as part of the outage.
	sc.phases, sc.down = []phase{{back, s.rate}}, []period{{0, time.Minute}}
	sc.script = func(r *run) {
		for minute := range 1440 {
			r.sleepUntil(time.Duration(minute+1) * time.Minute)
			r.do(r.scripted(unstoredKey))
			r.do(r.scripted(goodKey))
		}
	}
	sc.figures = func(cs calls) []figure {
		good := cs.where(func(c *call) bool { return c.key == goodKey })
		return []figure{good.count(isFresh).atLeast("runs that reach the good key", 1439)}
	}
	return sc
}

func hangAfterSlow(s setting) *scenario {
	const hangsAt = 4 * time.Second
	s.deadlines = []time.Duration{500 * time.Millisecond}
	sc := s.incident(func(c *call, _ time.Duration) reply {
		if c.scripted {
			return c.answerIn(3 * time.Second)
		}
		return hang()
	})
	sc.phases, sc.down = []phase{{hangsAt, 0}, {s.span(), s.rate}}, []period{{hangsAt, s.span()}}
	sc.script = func(r *run) {
		c := r.scripted(0)
		c.deadline = 10 * time.Second
		r.do(c)
	}
	sc.figures = func(cs calls) []figure {
		misses := cs.between(hangsAt+s.settle(), s.span()).where(isNew)
		return []figure{misses.share((*call).refused).atLeast("misses that fail at once", 90), storedAnswered(cs)}
	}
	return sc
}

func retryAfter(s setting) *scenario {
	limited := failWith(http.StatusTooManyRequests)
	limited.header = http.Header{"Retry-After": {"60"}}
	sc := s.failing(limited, func(_ *call, now time.Duration) bool { return now < time.Minute })
	sc.phases = []phase{{time.Minute, 10}}
	after := sc.freshAgain(time.Minute, time.Minute) // a miss may be told to wait 60 s at the very end
	sc.figures = func(cs calls) []figure {
		reached := cs.between(0, time.Minute).where(isStored).count(isReached)
		return []figure{reached.atMost("stored keys that reach it", 10), storedAnswered(cs), after(cs)}
	}
	return sc
}

// crowdAfterProbe asks once a second until the probe succeeds. A lone caller must be fresh from then on, and a crowd
// must be let in by degrees.
func crowdAfterProbe(s setting) *scenario {
	const back, crowd = 3 * time.Second, 200
	sc := s.failing(failWith(http.StatusServiceUnavailable), func(_ *call, now time.Duration) bool { return now < back })
	sc.phases, sc.down = []phase{{back, s.rate}}, []period{{0, back}}
	var lone, first, second calls
	sc.script = func(r *run) {
		r.sleepUntil(back)
		for key := 0; key < 60 && !r.do(r.scripted(key)).fresh; key++ {
			time.Sleep(time.Second)
		}
		lone = calls{r.do(r.scripted(0))}
		for _, group := range []*calls{&first, &second} {
			for key := range crowd {
				c := r.scripted(key)
				*group = append(*group, c)
				r.launch(c)
			}
			for range 300 {
				time.Sleep(100 * time.Millisecond)
				r.launch(r.randomCall())
			}
		}
	}
	sc.figures = func(calls) []figure {
		return []figure{
			lone.share(isFresh).atLeast("lone caller fresh", 100),
			first.count(isReached).atMost("arrive together", crowd/2), first.share(isAnswered).atLeast("answered", 100),
			second.share(isFresh).atLeast("fresh 30 s later", 100),
		}
	}
	return sc
}

// fasterThenSlow checks that the usual latency also follows a backend that gets better.
func fasterThenSlow(s setting) *scenario {
	const slowAt, end = 10 * time.Minute, 10*time.Minute + 30*time.Second
	sc := s.incident(s.healthy)
	sc.reply = func(c *call, now time.Duration) reply {
		if now < 0 || now >= slowAt {
			return c.answerIn(2 * time.Second)
		}
		return c.answerIn(s.latency)
	}
	sc.phases = []phase{{slowAt - 10*time.Second, 10}, {end, s.rate}}
	sc.figures = func(cs calls) []figure {
		return []figure{cs.between(slowAt+s.settle(), end).where(isStored).latency(0.95).atMost("p95", 0.1)}
	}
	return sc
}
