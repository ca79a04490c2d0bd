package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/middleware"
)

type eraseResult struct {
	Methods []string `json:"erased_from"`
	Found   *int     `json:"answers_found"` // null if they could not be counted
}

func newEraseCommand() *cobra.Command {
	var flags storeFlags
	secrets := secretsOption()
	cmd := &cobra.Command{
		Use:   "erase USER",
		Short: "Remove a user's answers from every per-user method",
		Long: `Remove a user's answers from every per-user method in the store, and beat the
writes that are queued or in flight on any instance.

USER is exactly what the service's PerUser func returns. The command says how many
answers it found, so that a mistyped one shows; finding none is not an error.

If services set Options.Secret, give it in ` + secretVariable + ` or a file, and
likewise each earlier secret that stored answers were written with. A secret may be
raw, hex or base64. If one is missing, the command erases what it can and fails.`,
		Example: `  lastgood erase user-4711 --store lastgood.db
  lastgood erase user-4711 --secret-file /run/secrets/new --secret-file /run/secrets/old --yes`,
		Args: cobra.MatchAll(expectArgs(1), checkUser),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if flags.secrets, err = secrets.read(); err != nil {
				return err
			}
			err = flags.connect(cmd, func(c *connection) error { return erase(c, args[0]) })
			if errors.Is(err, middleware.ErrUnknownSecret) {
				return fmt.Errorf("%w\nthe erasure is not complete; give the missing secret %s", err, secrets.advice())
			}
			return err
		},
	}
	flags.addWithConfirmationTo(cmd)
	secrets.addTo(cmd)
	return cmd
}

func checkUser(_ *cobra.Command, args []string) error {
	if strings.TrimSpace(args[0]) == "" {
		return errors.New("the user is empty; give the id that the service's PerUser func returns")
	}
	// An id from a CRLF file would match nobody.
	if strings.ContainsAny(args[0], "\r\n\ufeff") {
		return fmt.Errorf("the user %q has a line ending or a byte order mark from the file that it came from; "+
			"remove it", args[0])
	}
	return nil
}

func erase(c *connection, user string) error {
	methods, err := c.methods()
	if err != nil {
		return err
	}
	methods = slices.DeleteFunc(methods, func(m middleware.MethodStatus) bool { return !m.PerUser })
	result := eraseResult{Methods: methodNames(methods)}

	// The count is a courtesy, and must never stand in the erasure's way.
	var found string
	switch answers, err := c.answersOf(user); {
	case err != nil:
		found = "The answers could not be counted."
	case len(answers) == 0:
		found, result.Found = "Found no answers; if you expected some, check the id.", new(0)
	default:
		found, result.Found = "Found "+count(len(answers), "answer")+".", new(len(answers))
	}
	err = c.confirm("%s\nThis erases the user %q from every per-user method: %s.", found, user, list(result.Methods))
	if err != nil {
		return err
	}
	if err := c.step(func(ctx context.Context) error { return c.cache.EraseUser(ctx, user) }); err != nil {
		return err
	}
	return c.print(result, fmt.Sprintf("Erased from: %s.\n%s", list(result.Methods), found))
}
