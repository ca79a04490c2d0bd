package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/codec"
	"github.com/lastgood/lastgood/internal/storeurl"
	"github.com/lastgood/lastgood/internal/termtext"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

const storeVariable = "LASTGOOD_STORE"

// storeFlags are those of every command that talks to a store.
type storeFlags struct {
	location string
	timeout  time.Duration
	asJSON   bool
	yes      bool

	secrets, keys [][]byte
}

func (f *storeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.location, "store", "", "the store's `PATH`, or postgres:// or cassandra:// URL "+
		"(default $"+storeVariable+", which is the place for a URL with a password)")
	f.addOutputTo(cmd)
}

func (f *storeFlags) addOutputTo(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.timeout, "timeout", 30*time.Second, "how long to wait for the store at each step")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the result as JSON")
}

func (f *storeFlags) addWithConfirmationTo(cmd *cobra.Command) {
	f.addTo(cmd)
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask for confirmation")
}

// A connection is a store that a service has used, and a cache on it that
// cannot change the schema.
type connection struct {
	*storeFlags
	cmd    *cobra.Command
	store  store.Store
	schema codec.Schema
	cache  *middleware.Cache
}

var urlWithPassword = regexp.MustCompile(`://[^:@]*:.*@|[?&](ssl)?password=`)

// connect runs use with the store that the flag or the variable names.
func (f *storeFlags) connect(cmd *cobra.Command, use func(*connection) error) error {
	location := cmp.Or(f.location, os.Getenv(storeVariable))
	switch {
	case location == "" || cmd.Flags().Changed("store") && f.location == "":
		return errors.New("name the store with --store PATH, postgres://user@host/database or " +
			"cassandra://host:9042/keyspace, or set " + storeVariable)
	case urlWithPassword.MatchString(f.location):
		return errors.New("--store has a password, which other users of this machine can see; " +
			"put the URL in " + storeVariable + " instead")
	}
	return f.open(cmd, location, use)
}

// open runs use with the store at location.
func (f *storeFlags) open(cmd *cobra.Command, location string, use func(*connection) error) (err error) {
	if f.timeout <= 0 {
		return errors.New("--timeout must be positive, such as 30s")
	}
	c := &connection{storeFlags: f, cmd: cmd}
	if c.store, err = storeurl.Open(location, false); err != nil {
		return err
	}
	c.cache, err = middleware.New(c.store, &middleware.Options{
		NoDDL: true, OldSecrets: f.secrets, EncryptionKeys: f.keys, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return errors.Join(err, c.store.Close())
	}
	defer func() {
		if err = errors.Join(err, c.cache.Close()); err != nil {
			err = shownError{err}
		}
	}()
	if err := c.step(c.readSchema); err != nil {
		return err
	}
	return use(c)
}

func (c *connection) readSchema(ctx context.Context) (err error) {
	if c.schema, err = c.store.Schema(ctx); err != nil {
		return err
	}
	if !slices.Contains(c.schema.Tables, codec.Table{Name: store.Catalog}) {
		return errors.New("no service has used this store; check the path, the schema or the keyspace")
	}
	_, err = c.cache.Plan(ctx) // which refuses a store of a newer format
	return err
}

// A shownError is fit for a terminal, though it may quote the store. main adds its prefix.
type shownError struct{ cause error }

func (e shownError) Unwrap() error { return e.cause }

func (e shownError) Error() string {
	return termtext.InertLines(strings.TrimPrefix(e.cause.Error(), "lastgood: "))
}

// step bounds one use of the store. The wait for a confirmation is not one.
func (c *connection) step(run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(c.cmd.Context(), c.timeout)
	defer cancel()
	err := run(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; the store did not answer within --timeout (%v), and the command is safe to repeat",
			err, c.timeout)
	}
	return err
}

// methods returns the named methods of the store, or all if none is named.
func (c *connection) methods(names ...string) (all []middleware.MethodStatus, err error) {
	err = c.step(func(ctx context.Context) error {
		all, err = c.cache.Status(ctx)
		return err
	})
	if err != nil || len(names) == 0 {
		return all, err
	}
	known := methodNames(all)
	chosen := make([]middleware.MethodStatus, len(names))
	for i, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return nil, fmt.Errorf("there is no method %q; the store has: %s", name, list(known))
		}
		chosen[i] = all[at]
	}
	return chosen, nil
}

func methodNames(methods []middleware.MethodStatus) []string {
	names := make([]string, len(methods))
	for i, m := range methods {
		names[i] = m.Name
	}
	return names
}

// list joins names from the store for a terminal.
func list(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = termtext.Inert(name)
	}
	return cmp.Or(strings.Join(shown, ", "), "none")
}

// confirm says what is about to happen, also with --yes, and asks for leave.
func (c *connection) confirm(format string, args ...any) error {
	c.cmd.PrintErrf(format+"\nThis cannot be undone.\n", args...)
	if c.yes {
		return nil
	}
	c.cmd.PrintErr("Type yes to go on: ")
	answer, err := bufio.NewReader(c.cmd.InOrStdin()).ReadString('\n')
	if err != nil {
		c.cmd.PrintErrln()
	}
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("not confirmed, so nothing was changed; type yes, or add --yes")
	}
	return nil
}

// print writes a command's result in the form that was asked for.
func (c *connection) print(result any, text string) error {
	if c.asJSON {
		var encoded strings.Builder
		enc := json.NewEncoder(&encoded)
		enc.SetEscapeHTML(false)
		enc.SetIndent("", "  ")
		if err := enc.Encode(result); err != nil {
			return err
		}
		text = inertJSON(strings.TrimSuffix(encoded.String(), "\n"))
	}
	_, err := fmt.Fprintln(c.cmd.OutOrStdout(), text)
	return err
}

// inertJSON escapes the characters that JSON allows in a string and a terminal would act on.
func inertJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// count spells a number of things, such as "1 answer" or "1,200 answers".
func count[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}

// expectArgs is cobra.ExactArgs with a message that says what is missing.
func expectArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("got %d arguments; the usage is %q, with quotes around any value that has a space",
				len(args), cmd.UseLine())
		}
		return nil
	}
}
