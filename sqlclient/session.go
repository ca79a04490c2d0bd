package sqlclient

import (
	"database/sql/driver"
	"errors"
	"slices"
)

// maxSettings bounds what a session remembers. Past it the session is hidden.
const maxSettings = 32

// A session follows the state that statements leave on a connection. The same
// query gives another user's rows after SET ROLE, so that state is either in the
// key or keeps the connection's queries from being protected.
type session struct {
	settings []setting // in the order in which they were last set
	inTx     bool      // by BeginTx
	inTextTx bool      // by a BEGIN statement

	hidden              bool // it has state that no key can show, such as a temporary table
	hiddenUntilReturned bool
}

type setting struct {
	name string
	key  []byte // the command and its arguments
	// inherited says that an earlier user of the connection set it. The driver's
	// reset may have undone it since, so it must not pass for one that is in force.
	inherited bool
}

func (s *session) inTransaction() bool { return s.inTx || s.inTextTx }

// isKnown reports whether appendKey covers all that a query's rows depend on.
func (s *session) isKnown() bool { return !s.inTransaction() && !s.hidden && !s.hiddenUntilReturned }

// isInUse reports whether the connection's holder has made settings, which would
// be lost with the connection.
func (s *session) isInUse() bool {
	return slices.ContainsFunc(s.settings, func(s setting) bool { return !s.inherited })
}

// returned is called when the connection has been through the pool.
func (s *session) returned() {
	s.hiddenUntilReturned = false
	for i := range s.settings {
		s.settings[i].inherited = true
	}
}

func (s *session) endTx() { s.inTx, s.inTextTx = false, false }

// record follows a statement that was sent unprotected, and ended with err.
func (s *session) record(sent *statement, args []driver.NamedValue, err error) {
	if len(sent.steps) == 0 || isSkip(err) || errors.Is(err, driver.ErrBadConn) {
		return
	}
	steps := sent.steps
	if err != nil {
		// A single command that fails does nothing, and a failed COMMIT still ends its transaction.
		if sent.compound {
			steps = unsure(steps)
		} else if steps[0].action != endTx {
			return
		}
	}
	for _, next := range steps {
		s.apply(next, args)
	}
}

func (s *session) apply(next step, args []driver.NamedValue) {
	switch next.action {
	case beginTx:
		s.inTextTx = true
	case endTx:
		s.inTextTx = false
	case set, reset:
		s.change(next, args)
	case discardAll:
		*s = session{inTx: s.inTx}
	case hide:
		s.hidden = true
	case hideUnlessInTx:
		s.hidden = s.hidden || !s.inTransaction()
		s.hiddenUntilReturned = true
	case hideUntilReturned:
		s.hiddenUntilReturned = true
	}
}

func (s *session) change(next step, args []driver.NamedValue) {
	if s.inTransaction() { // a rollback undoes it in some databases and not in others
		s.hidden = true
		return
	}
	s.settings = slices.DeleteFunc(s.settings, func(old setting) bool { return old.name == next.name })
	if next.action == reset {
		return
	}
	key, err := appendResource(nil, next.text, args)
	if err != nil || len(s.settings) == maxSettings {
		s.hidden = true
		return
	}
	s.settings = append(s.settings, setting{name: next.name, key: key})
}

// appendKey appends the variant of a query in this session, which is never empty.
// The bytes are part of the stored format.
func (s *session) appendKey(dst []byte) []byte {
	dst = append(dst, byte(len(s.settings)))
	for _, each := range s.settings {
		dst = appendBytes(appendBool(dst, each.inherited), each.key)
	}
	return dst
}
