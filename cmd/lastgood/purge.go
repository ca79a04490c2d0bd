package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/termtext"
)

type purgeResult struct {
	Method string `json:"method"`
	periodResult
}

func newPurgeCommand() *cobra.Command {
	var (
		flags        storeFlags
		since, until string
	)
	cmd := &cobra.Command{
		Use:   "purge METHOD --since TIME --until TIME",
		Short: "Withdraw the answers from a period when the backend gave bad data",
		Long: `Withdraw the answers that a method's backend gave in a period, both ends included.
Within seconds no instance serves them, and their keys have no fallback until the
backend answers again. If it is still giving bad data, first set the mode to off.

A TIME is "now", a duration such as "90m ago", or a date and a time with a zone:
2026-03-01T09:30:00Z, "2026-03-01 09:30 +01:00", "2026-03-01 09:30 Europe/Berlin".`,
		Example: `  lastgood purge get_offer --since "2h ago" --until now --store lastgood.db
  lastgood purge get_offer --since "2026-03-01 09:30 UTC" --until "2026-03-01 10:15 UTC" --yes`,
		Args: expectArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			period, err := parsePeriod(since, until, time.Now())
			if err != nil {
				return err
			}
			return flags.connect(cmd, func(c *connection) error { return purge(c, purgeResult{args[0], period}) })
		},
	}
	flags.addWithConfirmationTo(cmd)
	cmd.Flags().StringVar(&since, "since", "", "the `TIME` of the first bad answer")
	cmd.Flags().StringVar(&until, "until", "", "the `TIME` of the last bad answer")
	return cmd
}

func parsePeriod(since, until string, now time.Time) (p periodResult, err error) {
	if since == "" || until == "" {
		return p, errors.New(`give both --since and --until, as in --since "2h ago" --until now`)
	}
	if p.Since, err = parseTime(since, now); err != nil {
		return p, fmt.Errorf("--since: %w", err)
	}
	if p.Until, err = parseTime(until, now); err != nil {
		return p, fmt.Errorf("--until: %w", err)
	}
	switch {
	case !p.Since.Before(p.Until):
		return p, fmt.Errorf("--since (%s) is not before --until (%s)", showTime(p.Since), showTime(p.Until))
	case p.Until.After(now):
		return p, fmt.Errorf(`--until (%s) is in the future; check its zone, or give "now"`, showTime(p.Until))
	}
	return p, nil
}

func purge(c *connection, p purgeResult) error {
	if _, err := c.methods(p.Method); err != nil {
		return err
	}
	what := fmt.Sprintf("the answers that %s gave from %s to %s (%s)",
		termtext.Inert(p.Method), showTime(p.Since), showTime(p.Until), showDuration(p.Until.Sub(p.Since)))
	if err := c.confirm("This withdraws %s.", what); err != nil {
		return err
	}
	if err := c.step(func(ctx context.Context) error { return c.cache.Purge(ctx, p.Method, p.Since, p.Until) }); err != nil {
		return err
	}
	return c.print(p, "Withdrew "+what+".")
}
