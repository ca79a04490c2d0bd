package headers

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/baggage"
)

// IsTraceBaggage reports whether a member of the Baggage header belongs to a tracer. Any other may name a tenant.
func IsTraceBaggage(name string) bool { return strings.HasPrefix(name, "sentry-") }

// ContextBaggage is [Baggage] for the header that OpenTelemetry would make from ctx.
func ContextBaggage(ctx context.Context) string { return baggageText(baggage.FromContext(ctx)) }

// Baggage lists, in order, the members of a Baggage header that may say who is asking. What does not parse is left out.
func Baggage(values []string) string {
	b, _ := baggage.Parse(strings.Join(values, ","))
	return baggageText(b)
}

func baggageText(b baggage.Baggage) string {
	var members []string
	for _, m := range b.Members() {
		if !IsTraceBaggage(m.Key()) {
			members = append(members, m.String())
		}
	}
	slices.Sort(members)
	return strings.Join(members, ",")
}

// WithoutPairs removes the name=value pairs with certain names from a list, such as a Cookie or a Baggage header, and
// leaves the other bytes as they are.
func WithoutPairs(list, separator string, ignored func(name string) bool) string {
	pairs := strings.Split(list, separator)
	kept := slices.DeleteFunc(pairs, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return ignored(strings.TrimSpace(name))
	})
	if len(kept) == len(pairs) {
		return list
	}
	rest := strings.Join(kept, separator)
	if separator == "&" {
		return rest
	}
	return strings.TrimSpace(rest) // in a header, a space may follow a separator that has gone
}
