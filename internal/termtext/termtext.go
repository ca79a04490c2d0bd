// Package termtext keeps text from outside from acting on a terminal.
package termtext

import (
	"strconv"
	"strings"
)

// Inert quotes a name that holds anything a terminal would act on: escape
// sequences, line breaks, or marks that reorder text.
func Inert(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

// InertLines is Inert for each line of a text.
func InertLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Inert(line)
	}
	return strings.Join(lines, "\n")
}
