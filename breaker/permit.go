package breaker

import "time"

// Permit is leave to make one call. Call exactly one of Success, Failure and
// Ignore. The result of a call that was admitted before the last change of
// state is discarded, unless it disproves the evidence that opened the circuit.
// The zero Permit does nothing.
type Permit struct {
	ph    *phase
	start time.Duration // unset if ph.plain
	key   uint64
	admission
}

// admission is the rest of a permit. The compiler keeps a struct in registers only
// if it has at most four fields, which makes a closed breaker twice as fast.
type admission struct {
	seen   uint32 // the phase's failure events when the call began
	keyed  bool   // the call is judged by its key
	exempt bool   // the circuit is open, but only for other keys
}

// Probe reports whether this call tests a backend whose circuit had opened.
func (p Permit) Probe() bool { return p.ph != nil && p.ph.circuit == HalfOpen && !p.exempt }

// Success reports that the backend answered. A refusal such as "not found" is
// an answer too.
func (p Permit) Success() {
	ph := p.ph
	if ph == nil {
		return
	}
	if p.keyed {
		ph.b.strikes.Answered(p.key)
	}
	if p.exempt || p.keyed && ph.circuit == Closed && ph.b.phase.Load() != ph {
		p.closeIfDisproved()
		return
	}
	if !ph.plain {
		if now := ph.b.now(); p.Probe() || p.slow(now) {
			p.record(now, false, KindSlow)
			return
		}
	}
	if ph.unfiled.Add(1) == 1 {
		ph.fileLater()
	}
}

// Failure reports that the backend failed. The kind is a short label such as
// "timeout". Other callers see it in [OpenError], so it must say nothing about
// the request.
func (p Permit) Failure(kind string) {
	if p.ph != nil {
		p.record(p.ph.b.now(), true, kind)
	}
}

// Ignore reports that the call says nothing about the backend's health, as when
// the caller gave up. If it was the probe, the next call takes its place.
func (p Permit) Ignore() {
	if p.Probe() {
		// The swap fails if this probe was overdue and has been replaced already.
		p.ph.nextProbe.CompareAndSwap(after(p.start, p.ph.b.opts.ProbeTimeout), int64(p.start))
	}
}

func (p Permit) slow(now time.Duration) bool {
	limit := p.ph.b.opts.SlowCall
	return limit > 0 && now-p.start >= limit
}

// record takes in a result that may change the circuit: a probe's, a failure or
// a slow success.
func (p Permit) record(now time.Duration, failed bool, kind string) {
	ph, b, slow := p.ph, p.ph.b, p.slow(now)
	b.mu.Lock()
	defer b.unlockAndNotify()
	if p.exempt {
		ph.opening.addLocked(p.key)
		return
	}
	if b.phase.Load() != ph {
		return
	}
	switch {
	case p.Probe() && !failed && !slow:
		b.enterLocked(b.newPhase(ph.mode, Closed), Transition{})
	case p.Probe():
		if p.keyed {
			b.strikes.EndRound()
			b.strikes.Failed(p.key)
		}
		b.openLocked(ph, ph.opening, now, kind)
	case p.keyed:
		if o := p.weighLocked(now, kind); o != nil {
			b.openLocked(ph, o, now, kind)
		}
	case ph.tripsLocked(now, failed, slow):
		b.openLocked(ph, nil, now, kind)
	}
}

// tripsLocked counts a failed or slow call, and reports whether it breaks a rule.
func (ph *phase) tripsLocked(now time.Duration, failed, slow bool) bool {
	unfiled := ph.unfiled.Load()
	if tag := ph.filed + unfiled; tag != ph.streakTag || !failed {
		ph.streak, ph.streakTag = 0, tag
	}
	call := counts{calls: 1}
	if failed {
		call.failed = 1
		ph.streak++
	}
	if slow {
		call.slow = 1
	}
	ph.window.add(now, call)

	o := &ph.b.opts
	if o.ConsecutiveFailures > 0 && ph.streak >= o.ConsecutiveFailures {
		return true
	}
	recent := ph.window.sum(now)
	recent.calls += unfiled
	reaches := func(n uint64, rate float64) bool {
		return rate > 0 && recent.calls >= uint64(o.MinCalls) && float64(n)/float64(recent.calls) >= rate
	}
	return failed && reaches(recent.failed, o.FailureRate) || slow && reaches(recent.slow, o.SlowRate)
}

// fileLater moves the unfiled successes into the window when the current bucket
// ends. The success after that sets the next timer, so an idle breaker has none.
func (ph *phase) fileLater() {
	b := ph.b
	first, width := b.now(), b.opts.Window/windowBuckets
	time.AfterFunc(width-first%width, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		n := ph.unfiled.Swap(0)
		ph.filed += n
		ph.window.add(first, counts{calls: n})
	})
}
