package main

import (
	"context"
	"fmt"
	"math"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/termtext"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

type statusResult struct {
	Methods []methodResult `json:"methods"`
	Size    *sizeResult    `json:"size,omitempty"` // of the whole store, unless methods were named
}

type sizeResult struct {
	Bytes     int64 `json:"bytes"`
	Estimated bool  `json:"estimated"`
	Limit     int64 `json:"limit_bytes,omitempty"`
	Evicted   int64 `json:"evicted"`
}

type methodResult struct {
	Name      string           `json:"name"`
	Table     string           `json:"table"`
	Scope     string           `json:"scope"`
	Retention float64          `json:"retention_seconds"`
	Mode      middleware.Mode  `json:"mode"`
	ModeUntil time.Time        `json:"mode_until,omitzero"`
	Purges    []periodResult   `json:"purges"`
	Readiness *readinessResult `json:"readiness"` // null if no instance has had calls of late
}

type periodResult struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

type readinessResult struct {
	Share       float64  `json:"share"`
	MedianAge   float64  `json:"median_age_seconds"`
	P95Age      float64  `json:"p95_age_seconds"`
	Samples     int      `json:"samples"`
	Instances   int      `json:"instances"`
	UniqueParts []string `json:"unique_parts"`
}

func newStatusCommand() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "status [METHOD...]",
		Short: "Show each method's mode, retention and readiness, and the store's size",
		Long: `Show each method's mode, retention and readiness. If no method is named, also
show the store's size.

READY is the share of recent calls that a stored answer could have served, and
the ages are those of these answers. Instances report them every ten seconds or
so. A dash means that none has had a call in the last five minutes.`,
		Example: `  lastgood status --store lastgood.db
  lastgood status get_offer --json | jq '.methods[0].readiness.share'`,
		RunE: func(cmd *cobra.Command, names []string) error {
			return flags.connect(cmd, func(c *connection) error {
				methods, err := c.methods(names...)
				if err != nil {
					return err
				}
				result := statusResult{Methods: make([]methodResult, len(methods))}
				for i, m := range methods {
					result.Methods[i] = describeMethod(m)
				}
				text := statusText(methods)
				if len(names) == 0 {
					var line string
					result.Size, line = c.size()
					text += "\n\n" + line
				}
				return c.print(result, text)
			})
		},
	}
	flags.addTo(cmd)
	return cmd
}

// size does not fail, since a role that may not measure the store can still see the rest.
func (c *connection) size() (*sizeResult, string) {
	var size store.Size
	err := c.step(func(ctx context.Context) (err error) {
		size, err = c.store.(store.Sizer).Size(ctx) // every store that the command opens is one
		return err
	})
	if err != nil {
		return nil, "The store's size is not known: " + termtext.Inert(err.Error())
	}
	text := "The store takes " + humanize.IBytes(uint64(size.Bytes))
	if size.Estimated {
		text += " on all nodes, going by one of them"
	}
	if size.Limit > 0 {
		text += fmt.Sprintf(". Its limit is %s, and it has evicted %s",
			humanize.IBytes(uint64(size.Limit)), count(size.Evicted, "answer"))
	}
	return new(sizeResult(size)), text + "."
}

func scopeName(m middleware.MethodStatus) string {
	if m.PerUser {
		return "per-user"
	}
	return "shared"
}

func describeMethod(m middleware.MethodStatus) methodResult {
	out := methodResult{
		Name: m.Name, Table: m.Table, Scope: scopeName(m), Retention: m.Retention.Seconds(),
		Mode: m.Mode, ModeUntil: m.ModeUntil.UTC(), Purges: []periodResult{},
	}
	for _, p := range m.Purges {
		out.Purges = append(out.Purges, periodResult{p.Since.UTC(), p.Until.UTC()})
	}
	if r := m.Readiness; r.Samples > 0 {
		out.Readiness = &readinessResult{
			r.Share, r.MedianAge.Seconds(), r.P95Age.Seconds(), r.Samples, m.Instances,
			append([]string{}, r.UniqueParts...),
		}
	}
	return out
}

func statusText(methods []middleware.MethodStatus) string {
	if len(methods) == 0 {
		return "The store has no methods."
	}
	var text, notes strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "METHOD\tSCOPE\tMODE\tRETENTION\tREADY\tMEDIAN AGE\tP95 AGE\tINSTANCES")
	for _, m := range methods {
		name, mode, r := termtext.Inert(m.Name), termtext.Inert(string(m.Mode)), m.Readiness
		if !m.ModeUntil.IsZero() {
			mode += " (" + showDuration(time.Until(m.ModeUntil)) + " left)"
		}
		share, median, p95 := "-", "-", "-"
		if r.Samples > 0 {
			// Rounded down, so that 100% means that no sample missed.
			share = fmt.Sprintf("%.0f%%", math.Floor(100*r.Share+1e-9))
		}
		if r.Share > 0 {
			median, p95 = showDuration(r.MedianAge), showDuration(r.P95Age)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%d\n",
			name, scopeName(m), mode, showDuration(m.Retention), share, median, p95, m.Instances)
		if len(r.UniqueParts) > 0 {
			fmt.Fprintf(&notes, "\n%s: these parts of the key never repeat: %s", name, list(r.UniqueParts))
		}
		for _, p := range m.Purges {
			fmt.Fprintf(&notes, "\n%s: purged from %s to %s", name, showTime(p.Since), showTime(p.Until))
		}
	}
	_ = table.Flush() // a strings.Builder does not fail
	return strings.TrimSuffix(text.String()+notes.String(), "\n")
}
