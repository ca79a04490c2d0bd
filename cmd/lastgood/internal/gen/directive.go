package gen

import (
	"errors"
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strings"
)

const (
	verbRead     = "read"
	verbOutdates = "outdates"
)

// A directive is one parsed comment line.
type directive struct {
	pos     token.Position
	text    string // after "lastgood:", with its spaces evened out
	verb    string
	options map[string]string // "shared" and a bare "user" have no value
	targets []target          // of outdates
}

// A target is a read that a write outdates, as in Cart or Offer(buyer, req.ID).
type target struct {
	read string
	user string   // from user=
	args []string // nil without parentheses
}

var (
	// The prefix in any case or spacing, or any word before what can only be a directive.
	prefixed = regexp.MustCompile(`^(?i:lastgood) ?: ?(.*)$`)
	misspelt = regexp.MustCompile(`^(?:[\w-]+ ?[:.]+ ?(?:outdates [A-Z]|read (?:shared|user)(?:$|=| \w+=))|(?i:last[ _-]?good)\W*(?:read|outdates)\b)`)

	spacedSign = regexp.MustCompile(` ?([=,(]) ?| (\))`)
	targetForm = regexp.MustCompile(`^([\pL_][\pL\pN_]*)(\([^()]*\))?(?:[, ]|$)`)
	validName  = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
)

// parseDirective returns nil for a line of a comment that is not meant as one.
func parseDirective(line string) (*directive, error) {
	line, _, _ = strings.Cut(strings.TrimLeft(line, "/* \t"), "//")
	line = strings.Join(strings.Fields(strings.TrimSuffix(line, "*/")), " ")
	match := prefixed.FindStringSubmatch(line)
	if match == nil {
		if misspelt.MatchString(line) {
			return nil, fmt.Errorf(`%q looks like a directive; one starts with "//lastgood:"`, line)
		}
		return nil, nil
	}
	d := &directive{text: spacedSign.ReplaceAllString(match[1], "$1$2"), options: map[string]string{}}
	verb, rest, _ := strings.Cut(d.text, " ")
	d.verb = verb
	switch verb {
	case verbRead:
		return d, d.parseRead(rest)
	case verbOutdates:
		return d, d.parseOutdates(rest)
	}
	return nil, fmt.Errorf("unknown directive %q; use //lastgood:read or //lastgood:outdates", "lastgood:"+verb)
}

var readOptions = []string{"shared", "user", "batch", "interval", "at", "ignore", "name", "method"}

func (d *directive) parseRead(words string) error {
	for word := range strings.FieldsSeq(words) {
		key, value, assigned := strings.Cut(word, "=")
		switch {
		case !slices.Contains(readOptions, key):
			return fmt.Errorf("unknown word %q; a read takes shared, user, user=, batch=, interval=, at=, ignore=, name= and method=", key)
		case d.has(key):
			return fmt.Errorf("%s is given twice", key)
		case key == "shared" && assigned:
			return errors.New("shared takes no value")
		case value == "" && (assigned || key != "shared" && key != "user"):
			return fmt.Errorf("%s= needs a value", key)
		}
		d.options[key] = value
	}
	switch {
	case d.has("shared") == d.has("user"):
		return errors.New("a read needs one scope: shared, user (from the context) or user=ARGUMENT")
	case d.has("batch") && d.has("interval"):
		return errors.New("a read cannot be both a batch and an interval")
	case d.has("interval") != d.has("at"), d.has("interval") && len(d.list("interval")) != 2:
		return errors.New("an interval needs its two arguments and the time of an item, as in interval=from,to at=Time")
	case d.has("name") && !validName.MatchString(d.options["name"]):
		return errors.New("name= must be lower-case letters, digits and underscores, starting with a letter")
	}
	return nil
}

func (d *directive) parseOutdates(rest string) error {
	if option, found := strings.CutPrefix(rest, "method="); found {
		d.options["method"], rest, _ = strings.Cut(option, " ")
	}
	for rest != "" || len(d.targets) == 0 {
		match := targetForm.FindStringSubmatch(rest)
		if match == nil {
			return fmt.Errorf("cannot read %q; name the reads, as in //lastgood:outdates Cart Offer(buyer, id)", rest)
		}
		rest = rest[len(match[0]):]
		t := target{read: match[1]}
		for arg := range strings.FieldsFuncSeq(match[2], func(r rune) bool { return strings.ContainsRune("(,)", r) }) {
			user, isUser := strings.CutPrefix(arg, "user=")
			switch {
			case !isUser:
				t.args = append(t.args, arg)
			case user == "" || t.user != "":
				return fmt.Errorf("%s needs one value for user=", t.read)
			default:
				t.user = user
			}
		}
		d.targets = append(d.targets, t)
	}
	return nil
}

func (d *directive) has(option string) bool {
	_, ok := d.options[option]
	return ok
}

// list returns the value of an option such as ignore=a,b.
func (d *directive) list(option string) []string {
	if !d.has(option) {
		return nil
	}
	return strings.Split(d.options[option], ",")
}
