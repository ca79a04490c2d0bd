package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/termtext"
	"github.com/lastgood/lastgood/middleware"
)

type modeResult struct {
	Method string          `json:"method"`
	Mode   middleware.Mode `json:"mode"`
	Until  time.Time       `json:"until,omitzero"`
}

func newModeCommand() *cobra.Command {
	var (
		flags  storeFlags
		length string
	)
	cmd := &cobra.Command{
		Use:   "mode METHOD auto|forced|reversed|open|off",
		Short: "Put a method in a mode on every instance, for a while",
		Long: `Put a method in a mode on every instance, for a while.

  auto      leave the method to its breaker; ends another mode early
  forced    always ask the backend and save its answers; serve none
  reversed  serve stored answers first, and ask the backend only on a miss
  open      never ask the backend; a call with no stored answer fails
  off       pass calls straight through, with nothing saved or served

Instances pick the mode up within seconds, and go back to auto when it expires.`,
		Example: `  lastgood mode get_offer reversed --for 1h --store cassandra://db1,db2/lastgood
  lastgood mode get_offer auto --store lastgood.db`,
		Args: expectArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			result := modeResult{Method: args[0], Mode: middleware.Mode(strings.ToLower(args[1]))}
			if result.Mode == middleware.ModeAuto && cmd.Flags().Changed("for") {
				return errors.New("auto does not expire; leave out --for")
			}
			d, err := parseDuration(length)
			if err != nil {
				return fmt.Errorf("--for: %w", err)
			}
			return flags.connect(cmd, func(c *connection) error {
				text := fmt.Sprintf("%s is set to %s", termtext.Inert(result.Method), result.Mode)
				if result.Mode != middleware.ModeAuto {
					result.Until = time.Now().Add(d).UTC().Truncate(time.Second)
					text += fmt.Sprintf(" for %s, until %s", showDuration(d), showTime(result.Until))
				}
				err := c.step(func(ctx context.Context) error { return c.cache.SetMode(ctx, result.Method, result.Mode, d) })
				if err != nil {
					return err
				}
				return c.print(result, text+".")
			})
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&length, "for", "1h", "the `DURATION` of the mode, such as 15m, 1h or 2d; at most 30d")
	return cmd
}
