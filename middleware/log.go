package middleware

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"

	"github.com/lastgood/lastgood/breaker"
)

// This file is what the engine logs about backends. An error's text may hold a key
// or a value, so only its type is ever logged.

func (m *core) logger() *slog.Logger { return m.cache.logger.With("method", m.name) }

// logTransitions logs each opening and closing of b, until stop is called. A
// breaker that methods share is logged once, under the first one's name.
func (c *Cache) logTransitions(m *core, b *breaker.Breaker) (stop func()) {
	if _, shared := c.logged.LoadOrStore(b, true); shared {
		return func() {}
	}
	var kind string // listeners are called one at a time
	unwatch := b.Watch(func(t breaker.Transition) {
		wasOpen := t.From == breaker.Open || t.From == breaker.HalfOpen
		if t.To == breaker.Open {
			kind = t.Kind
		}
		switch {
		case t.To == breaker.Open && !wasOpen:
			m.logger().Warn("lastgood: the circuit opened", "failure", kind)
		case t.To == breaker.Closed && wasOpen:
			m.logger().Info("lastgood: the circuit closed", "failure", kind)
		}
	})
	return func() {
		unwatch()
		c.logged.Delete(b)
	}
}

func (m *core) logShedding(behind bool) {
	if behind {
		m.logger().Warn("lastgood: the backend is behind; calls that have a stored answer are shed", "reason", ReasonShed)
	} else {
		m.logger().Info("lastgood: the backend has caught up", "reason", ReasonShed)
	}
}

func (m *core) logDisguise(reason Reason) {
	if m.logged.first(reason) {
		m.logger().Warn("lastgood: an answer was taken for an outage; further cases are only counted", "reason", reason)
	}
}

// logUnknown logs the first error of each type that no classifier recognised.
func (m *core) logUnknown(err error, keyBroken bool) {
	const maxWraps = 100
	for range maxWraps {
		inner := errors.Unwrap(err)
		if inner == nil {
			break
		}
		err = inner
	}
	if m.logged.first(reflect.TypeOf(err)) {
		m.logger().Warn("lastgood: an unknown error was taken for an outage; if it is a refusal, mark it with middleware.Gone or Rejected",
			"type", fmt.Sprintf("%T", err))
	}
	if keyBroken && m.logged.first(ReasonRejected) {
		m.logger().Warn("lastgood: a key keeps failing while others are answered, so it gets its error; middleware.Outage overrules that",
			"type", fmt.Sprintf("%T", err))
	}
}

// once remembers what has been logged.
type once struct{ seen sync.Map }

func (o *once) first(what any) bool {
	if _, seen := o.seen.Load(what); seen {
		return false
	}
	_, seen := o.seen.LoadOrStore(what, true)
	return !seen
}
