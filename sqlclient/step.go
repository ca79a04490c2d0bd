package sqlclient

import (
	"regexp"
	"strings"
)

// A step is what one command does to its session.
type step struct {
	action action
	name   string // of a setting
	text   string // the command that sets it
}

type action uint8

const (
	nothing action = iota
	beginTx
	endTx
	set        // a setting takes a value that the command's text and arguments show
	reset      // a setting goes back to its default
	discardAll // the session is as new

	// The session changes in a way that no key can show.
	hide
	hideUnlessInTx    // inside a transaction, the change is taken to end with it
	hideUntilReturned // the command only may have changed it, which matters to whoever ran it
)

// plainVerbs change the database or describe it, and leave the session alone.
var plainVerbs = wordSet(`insert update delete merge replace truncate create alter drop comment grant revoke
	show explain describe desc analyze vacuum release`)

// sessionWords finds the commands in a DO block that outlast it.
var sessionWords = regexp.MustCompile(
	`(?i)set_config|\btemp(orary)?\s+(table|view)|(;|'|\bbegin|\bthen|\belse|\bloop)\s*(re)?set\s`)

func (c *command) step(f family) step {
	switch verb := c.verb(); {
	case c.changesSession && !c.dropsOnCommit, verb == "attach", verb == "setuser",
		c.startsWith("alter", "session"), c.startsWith("execute", "as"), c.startsWith("exec", "as"),
		verb == "do" && sessionWords.MatchString(c.text):
		return step{action: hide}
	case c.setsContext, verb == "lock":
		return step{action: hideUnlessInTx}
	case verb == "begin" && !c.opensBody, c.startsWith("start", "transaction"), verb == "savepoint",
		c.startsWith("xa", "start"), c.startsWith("xa", "begin"):
		return step{action: beginTx}
	case verb == "commit", verb == "rollback", verb == "end", verb == "abort", c.startsWith("prepare", "transaction"),
		c.startsWith("xa", "commit"), c.startsWith("xa", "rollback"):
		if c.headHas("to") || c.headHas("chain") && !c.headHas("no") {
			return step{}
		}
		return step{action: endTx}
	case verb == "use":
		return step{set, "use", c.text}
	case verb == "set":
		return c.setStep(f)
	case c.startsWith("reset", "all"):
		return step{set, "all", c.text} // it leaves the role as it is, so the session is not as new
	case verb == "reset":
		return step{reset, c.settingName(), c.text}
	case c.startsWith("discard", "all"):
		return step{action: discardAll}
	case plainVerbs[verb], readVerbs[verb] && !c.calls:
		return step{}
	}
	return step{action: hideUntilReturned}
}

// harmlessSetting matches the settings that cannot change a query's rows.
var harmlessSetting = regexp.MustCompile(
	`^(\w*_timeout|max_(execution|statement)_time|application_name|client_min_messages|\w*work_mem|constraints)$`)

func (c *command) setStep(f family) step {
	name := c.settingName()
	switch {
	case c.startsWith("set", "transaction"), !c.hasList && harmlessSetting.MatchString(name):
		return step{}
	case c.startsWith("set", "statement"):
		return step{action: hideUntilReturned}
	case c.startsWith("set", "local") && (f == postgresFamily || name == "role" || c.headHas("to") || c.headHas(".")):
		// In PostgreSQL it ends with the transaction. In MySQL, LOCAL means SESSION.
		return step{}
	case c.computes, strings.Contains(strings.ToLower(c.text), "autocommit"), name == "implicit_transactions":
		return step{action: hide}
	case c.hasList && name != "search_path":
		// It may set several variables, so only the same command undoes all of it.
		return step{set, c.text, c.text}
	}
	return step{set, name, c.text}
}

// settingName returns the name after SET or RESET, such as "role", "app.tenant" or "@id".
func (c *command) settingName() string {
	tokens := c.head[1:]
	if tokens[0].is("session") || tokens[0].is("local") {
		tokens = tokens[1:]
	}
	var name strings.Builder
	for i, t := range tokens {
		if t.is("@") || t.is(".") {
			name.WriteString(t.text)
			continue
		}
		name.WriteString(t.text)
		if i+1 < len(tokens) && !tokens[i+1].is(".") {
			return name.String()
		}
	}
	return c.text // the name is longer than the head
}
