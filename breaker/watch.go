package breaker

import (
	"slices"
	"sync/atomic"
)

// Watch adds a listener, which is called as [Options.OnChange] is. After stop
// returns, f hears of no later transition. A nil f is ignored.
func (b *Breaker) Watch(f func(Transition)) (stop func()) {
	if f == nil {
		return func() {}
	}
	l := &listener{f: f}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners.all = append(b.listeners.all, l)
	return func() {
		l.stopped.Store(true)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.listeners.all = slices.DeleteFunc(b.listeners.all, func(x *listener) bool { return x == l })
	}
}

type listener struct {
	f       func(Transition)
	stopped atomic.Bool
}

type notice struct {
	to *listener
	Transition
}

// listeners is guarded by Breaker.mu.
type listeners struct {
	all        []*listener
	queue      []notice
	delivering bool // some goroutine is emptying the queue
}

func (ls *listeners) post(t Transition) {
	for _, l := range ls.all {
		ls.queue = append(ls.queue, notice{l, t})
	}
}

// unlockAndNotify releases b.mu and delivers the queued transitions. Only one
// goroutine delivers at a time, which keeps the order; a transition that a
// listener causes just joins the queue.
func (b *Breaker) unlockAndNotify() {
	ls := &b.listeners
	if ls.delivering || len(ls.queue) == 0 {
		b.mu.Unlock()
		return
	}
	ls.delivering = true
	batch := ls.queue
	ls.queue = nil
	b.mu.Unlock()

	// Deferred, so that a listener that panics does not silence the others.
	defer func() {
		b.mu.Lock()
		ls.queue, ls.delivering = append(batch, ls.queue...), false
		b.unlockAndNotify()
	}()
	for len(batch) > 0 {
		n := batch[0]
		batch = batch[1:]
		if !n.to.stopped.Load() {
			n.to.f(n.Transition)
		}
	}
}
