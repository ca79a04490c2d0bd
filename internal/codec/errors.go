package codec

import (
	"fmt"
	"slices"
	"strings"
)

// Limits on one value or key. Past them, Append fails.
const (
	// MaxValueBytes leaves room for an 8 MiB body and what describes it.
	MaxValueBytes = 9 << 20
	// MaxKeyBytes bounds a key before it is hashed.
	MaxKeyBytes = 1 << 20
	// MaxDepth bounds the nesting of structs, collections and variants, and so
	// stops a cycle.
	MaxDepth = 1000
)

// ValueError says why one value could not be encoded or decoded. Its text holds
// no part of the value.
type ValueError struct {
	// Path leads to the field by its Go names: "Account.Cards[].Number".
	Path    string
	Problem string
	Fix     string // empty if there is nothing to do

	cause  error
	steps  []string // the path so far, innermost first
	remedy Builtin  // an encoding that would store the value
}

func (e *ValueError) Error() string {
	text := e.Path + ": " + e.Problem
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// Unwrap returns the error of the marshaller that failed, if one did. That
// error's text may quote the value.
func (e *ValueError) Unwrap() error { return e.cause }

func (e *ValueError) under(step string) *ValueError {
	e.steps = append(e.steps, step)
	return e
}

// in adds a field to the path. The innermost field is where a remedy applies.
func (e *ValueError) in(f *slot) *ValueError {
	switch {
	case e.remedy == "":
	case f.variant != nil:
		e.remedyFor(typeString(f.variant))
	default:
		e.Fix = fmt.Sprintf("tag the field `lastgood:\",%s\"` or add the override codec.EncodeField[%s](%q, codec.%s)",
			e.remedy, typeString(f.owner), f.step[1:], e.remedy.goName())
		e.remedy = ""
	}
	return e.under(f.step)
}

// remedyFor spells out a remedy, if there is one, as an override of a whole type.
func (e *ValueError) remedyFor(goType string) {
	if e.remedy != "" {
		e.Fix = fmt.Sprintf("add the override codec.Encode[%s](codec.%s)", goType, e.remedy.goName())
		e.remedy = ""
	}
}

// from completes the path with the name of the outermost type.
func (e *ValueError) from(root string) error {
	const shown = 24 // a cycle's path is MaxDepth long
	slices.Reverse(e.steps)
	if len(e.steps) > shown {
		e.steps = append(e.steps[:shown], "...")
	}
	e.Path = root + strings.Join(e.steps, "")
	e.remedyFor(root)
	return e
}

func damaged() *ValueError {
	return &ValueError{Problem: "the stored bytes do not match their layout"}
}

func tooDeep() *ValueError {
	return &ValueError{
		Problem: fmt.Sprintf("the value holds a cycle, or is nested more than %d deep", MaxDepth),
		Fix:     "leave out the field that points back with codec.Skip",
	}
}

func tooLarge() *ValueError {
	return &ValueError{
		Problem: fmt.Sprintf(
			"past the size limit of %d MiB for a value or %d MiB for a key",
			MaxValueBytes>>20,
			MaxKeyBytes>>20,
		),
		Fix: "ask for less at a time, or leave out a large field with codec.Skip",
	}
}

// panicked describes a panic by its type alone, since its text may quote the value.
func panicked(r any) *ValueError {
	return &ValueError{Problem: fmt.Sprintf("its encoding panicked with a %T", r)}
}
