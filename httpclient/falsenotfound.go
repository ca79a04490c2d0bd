package httpclient

import (
	"errors"
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lastgood/lastgood/middleware"
)

// An ingress whose service has gone may answer 404 in the same bytes as a backend would, so one response proves nothing.
// The evidence is a long run of them, for many stored keys, with no good answer between. A busy client would delete
// every answer while that gathers. So once a run has begun, its answers are hidden at once but deleted only when the
// backend shows that it is alive, or when the run comes to nothing.
const (
	// The first 404s of a run are believed without a look at the store.
	ordinaryNotFounds = 4

	// If nine keys in ten are really gone, a run this long comes by chance about once in 150 tries.
	evidenceCalls = 44
	evidenceKeys  = 16
	evidenceTime  = 3 * time.Second
	// Thin traffic would wait too long for that many.
	thinEvidenceCalls = 32
	thinEvidenceTime  = 30 * time.Second
	// A run that the backend has confirmed shows that much is being deleted. For a while, the next must be that much
	// longer.
	maxExtraCalls  = 200
	extraCallsLife = 5 * time.Minute

	// A delete is postponed until the run pauses, and no longer than maxPostponement.
	runPause        = 3 * time.Second
	maxPostponement = 15 * time.Second
	maxPostponed    = 1 << 17
)

// notFoundWatch tells a host's false 404s from its real ones.
type notFoundWatch struct {
	// active is false while there is nothing for a good answer to undo, so that healthy calls take no lock.
	active atomic.Bool
	serial atomic.Uint64 // of the last postponed delete

	mu         sync.Mutex
	run        notFoundRun
	recoveries uint64 // how often a good answer has followed a suspect one
	extraCalls int
	extraAt    time.Time
	postponed  []postponedDelete // oldest first
	hidden     map[uint64]int    // the number of postponed deletes, by resource
	timer      *time.Timer       // set while there are any
}

// notFoundRun is the suspect 404s since the last good answer.
type notFoundRun struct {
	began  time.Time
	length int
	calls  int                 // those that were for a stored answer of another form
	keys   map[uint64]struct{} // the first few of their keys
	outage bool
}

type postponedDelete struct {
	entry            *middleware.Entry[httpResponse]
	resource, serial uint64
	at               time.Time
}

// mayBeIngress reports whether a response is a 404 of the kind that an ingress gives.
func mayBeIngress(resp *http.Response) bool {
	if resp.StatusCode != http.StatusNotFound {
		return false
	}
	f := declaredForm(resp.Header)
	return f == formText || f == formHTML
}

// judgeNotFound says what a 404 that may be an ingress's means.
func (c *call) judgeNotFound(resp *http.Response) middleware.Outcome {
	watch := &c.host.notFound
	if outcome := watch.count(); outcome != middleware.OutcomeUnknown {
		return outcome
	}
	entry := c.storedEntry()
	if entry == nil {
		return middleware.OutcomeGone
	}
	before := c.lastForm
	if before == formUnknown {
		var err error
		if before, err = c.storedForm(); errors.Is(err, middleware.ErrNotStored) {
			return middleware.OutcomeGone
		}
	}
	if before == declaredForm(resp.Header) {
		return middleware.OutcomeGone
	}
	return watch.postpone(entry, c.keyHash, c.resourceHash(), before != formUnknown && before != formNone)
}

func (c *call) resourceHash() uint64 { return maphash.Bytes(hashSeed, c.key.Resource) }

// count adds a 404 to the run. It returns OutcomeUnknown if the verdict depends on what is stored.
func (w *notFoundWatch) count() middleware.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active.Store(true)
	w.run.length++
	switch {
	case w.run.outage:
		return middleware.OutcomeOutage
	case w.run.length <= ordinaryNotFounds && len(w.postponed) == 0:
		return middleware.OutcomeGone
	}
	return middleware.OutcomeUnknown
}

// postpone hides a resource that was called missing, unless this completes the evidence of an outage.
func (w *notFoundWatch) postpone(entry *middleware.Entry[httpResponse], key, resource uint64, evidence bool) middleware.Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active.Store(true)
	now := time.Now()
	if evidence && !w.run.outage {
		if now.Sub(w.extraAt) > extraCallsLife {
			w.extraCalls = 0
		}
		if w.run.add(key, now, w.extraCalls) {
			w.postponed, w.hidden = nil, nil
		}
	}
	switch {
	case w.run.outage:
		return middleware.OutcomeOutage
	case len(w.postponed) == maxPostponed:
		return middleware.OutcomeGone
	}
	if w.hidden == nil {
		w.hidden = map[uint64]int{}
	}
	w.hidden[resource]++
	w.postponed = append(w.postponed, postponedDelete{entry, resource, w.serial.Add(1), now})
	if w.timer == nil {
		w.timer = time.AfterFunc(time.Second, w.expire)
	}
	return middleware.OutcomeRejected
}

// add counts a stored key that was called missing, and reports whether the run is now an outage.
func (r *notFoundRun) add(key uint64, now time.Time, extraCalls int) bool {
	if r.keys == nil {
		r.keys, r.began = map[uint64]struct{}{}, now
	}
	if len(r.keys) < evidenceKeys {
		r.keys[key] = struct{}{}
	}
	r.calls++
	calls, lasted := r.calls-extraCalls, now.Sub(r.began)
	r.outage = len(r.keys) == evidenceKeys &&
		(calls >= evidenceCalls && lasted >= evidenceTime || calls >= thinEvidenceCalls && lasted >= thinEvidenceTime)
	return r.outage
}

// noteAlive ends the run, since the backend itself has answered. That confirms the 404s up to serial, the last one
// before the call began. Later ones stay in doubt: a call can outlive the service that took it.
func (w *notFoundWatch) noteAlive(serial uint64) {
	if !w.active.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.run = notFoundRun{}
	w.recoveries++
	if confirmed := w.deleteWhileLocked(func(d *postponedDelete) bool { return d.serial <= serial }); confirmed > 0 {
		w.extraCalls, w.extraAt = min(w.extraCalls+confirmed, maxExtraCalls), time.Now()
	}
	w.active.Store(len(w.postponed) > 0)
}

// noteFalseSuccess returns a number that changes if the host has given a good answer since the last call.
func (w *notFoundWatch) noteFalseSuccess() (recoveries uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active.Store(true)
	return w.recoveries
}

func (w *notFoundWatch) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.postponed) > 0 {
		paused := time.Since(w.postponed[len(w.postponed)-1].at) >= runPause
		w.deleteWhileLocked(func(d *postponedDelete) bool { return paused || time.Since(d.at) >= maxPostponement })
	}
	if len(w.postponed) > 0 {
		w.timer.Reset(time.Second)
	} else {
		w.timer = nil
	}
}

// believe carries out every postponed delete.
func (w *notFoundWatch) believe() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deleteWhileLocked(func(*postponedDelete) bool { return true })
}

// deleteWhileLocked carries out the oldest deletes for as long as they are due, and returns their number.
func (w *notFoundWatch) deleteWhileLocked(due func(*postponedDelete) bool) int {
	n := 0
	for ; n < len(w.postponed) && due(&w.postponed[n]); n++ {
		d := &w.postponed[n]
		d.entry.RemoveAll()
		if w.hidden[d.resource]--; w.hidden[d.resource] == 0 {
			delete(w.hidden, d.resource)
		}
	}
	clear(w.postponed[:n])
	if w.postponed = w.postponed[n:]; len(w.postponed) == 0 {
		w.postponed, w.hidden = nil, nil
	}
	return n
}

// hides reports whether a resource has a postponed delete.
func (w *notFoundWatch) hides(resource func() uint64) bool {
	if !w.active.Load() {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.hidden) > 0 && w.hidden[resource()] > 0
}

// isOutage reports whether the host's 404s are known to be false.
func (w *notFoundWatch) isOutage() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.run.outage
}
