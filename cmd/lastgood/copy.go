package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/internal/termtext"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

// progressEvery is the least time between two lines of progress on one table.
const progressEvery = 5 * time.Second

type copyResult struct {
	middleware.CopyProgress
	Evicted int64 `json:"evicted"` // by the destination, during the copy
}

func newCopyCommand() *cobra.Command {
	var flags storeFlags
	cmd := &cobra.Command{
		Use:   "copy FROM TO",
		Short: "Copy one store into another, while services use them",
		Long: `Copy one store into another, of any kind, while services use either or both.
Answers keep their ages and their expiry, and a newer one in TO is never overwritten.
Deletes, erasures, purges and modes come too. No secret or encryption key is needed.

FROM and TO are paths or URLs. For a URL with a password, put it in a variable and
give env:NAME. TO is set up if it is empty.

Run it again to bring over what has changed since, or to go on after it was stopped.
Finish a move within ten days, which is how long a store remembers a delete.`,
		Example: `  lastgood copy lastgood.db postgres://lastgood@db/cache
  lastgood copy env:LASTGOOD_STORE env:NEW_STORE`,
		Args: expectArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, fromErr := copyLocation("FROM", args[0])
			to, toErr := copyLocation("TO", args[1])
			if err := errors.Join(fromErr, toErr); err != nil {
				return err
			}
			return flags.open(cmd, from, func(source *connection) error { return copyTo(source, from, to) })
		},
	}
	flags.addOutputTo(cmd)
	return cmd
}

func copyLocation(name, arg string) (string, error) {
	variable, indirect := strings.CutPrefix(arg, "env:")
	switch {
	case urlWithPassword.MatchString(arg):
		return "", fmt.Errorf("%s has a password, which other users of this machine can see; "+
			"put the URL in a variable, and give env:NAME", name)
	case indirect && os.Getenv(variable) == "":
		return "", fmt.Errorf("%s: the variable %q is not set", name, variable)
	case indirect:
		return os.Getenv(variable), nil
	}
	return arg, nil
}

// sourceName tells apart files that were cloned from one. No URL is part of it, since that may have a password.
func sourceName(location string) string {
	if strings.Contains(location, "://") {
		return ""
	}
	path, _ := filepath.Abs(location)
	return path
}

func copyTo(source *connection, from, to string) (err error) {
	target, err := storeurl.Open(to, true)
	if err != nil {
		return fmt.Errorf("TO: %w", err)
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	ctx, stop := signal.NotifyContext(source.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	evictedBefore, began := evicted(ctx, target), time.Now()
	result := copyResult{}
	result.CopyProgress, err = middleware.Copy(ctx, source.store, target, &middleware.CopyOptions{
		Source: sourceName(from), Timeout: source.timeout, Progress: progressLines(source.cmd),
	})
	if err != nil && ctx.Err() != nil {
		return errors.New("stopped; run the same command to go on from here")
	}
	if err != nil {
		return err
	}
	result.AsOf, result.Evicted = result.AsOf.UTC(), evicted(ctx, target)-evictedBefore
	return source.print(result, copyText(result, began))
}

// evicted returns how many answers a store with a size limit has dropped.
func evicted(ctx context.Context, s store.Store) int64 {
	limited, ok := s.(interface {
		store.Evicter
		store.Sizer
	})
	if !ok {
		return 0
	}
	size, _ := limited.Size(ctx) // if the store is failing, the copy says so
	return size.Evicted
}

func progressLines(cmd *cobra.Command) func(middleware.CopyProgress) {
	var last time.Time
	return func(p middleware.CopyProgress) {
		if p.Table == "" || time.Since(last) < progressEvery {
			return
		}
		last = time.Now()
		cmd.PrintErrf("%d of %d tables done, now at %s: %s\n",
			p.TablesDone, p.Tables, termtext.Inert(p.Table), copyCounts(p))
	}
}

func copyCounts(p middleware.CopyProgress) string {
	text := fmt.Sprintf("%s (%s) and %s",
		count(p.Cells, "cell"), humanize.IBytes(uint64(p.Bytes)), count(p.Deletes, "delete"))
	if p.Present > 0 {
		text += fmt.Sprintf("; %s there already", humanize.Comma(p.Present))
	}
	if p.Checked > 0 {
		text += fmt.Sprintf("; %s checked for deletes", humanize.Comma(p.Checked))
	}
	return text
}

func copyText(r copyResult, began time.Time) string {
	var text strings.Builder
	if r.Resumed {
		text.WriteString("Went on from where the last copy stopped.\n")
	}
	fmt.Fprintf(&text, "Copied %s.\n", copyCounts(r.CopyProgress))
	if r.Damaged > 0 {
		fmt.Fprintf(&text, "Left behind %s.\n", count(r.Damaged, "damaged cell"))
	}
	if r.Evicted > 0 {
		fmt.Fprintf(&text, "TO is at its size limit, and evicted %s meanwhile.\n", count(r.Evicted, "old answer"))
	}
	fmt.Fprintf(&text, "Every change that FROM had at %s is copied.", showTime(r.AsOf))
	if r.AsOf.Before(began.Add(-time.Second)) {
		text.WriteString(" That was before this run, so run it once more.")
	}
	return text.String()
}
