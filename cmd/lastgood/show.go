package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/middleware"
)

type showResult struct {
	User    string                    `json:"user"`
	Answers []middleware.StoredAnswer `json:"answers"`
}

func newShowCommand() *cobra.Command {
	var flags storeFlags
	secrets, keys := secretsOption(), keysOption()
	cmd := &cobra.Command{
		Use:   "show USER",
		Short: "Print what is stored about a user, as JSON",
		Long: `Print a user's answers in every per-user method, as JSON, each with its method and
its age. Values are decoded by the layouts in the store, so no Go type is needed.

USER is exactly what the service's PerUser func returns. If services set
Options.Secret or Options.EncryptionKeys, give each one that stored answers were
written with, raw or in hex or base64. If one is missing, the command prints what it
can and fails.`,
		Example: `  lastgood show user-4711 --store lastgood.db
  lastgood show user-4711 --secret-file /run/secrets/secret --key-file /run/secrets/key > answers.json`,
		Args: cobra.MatchAll(expectArgs(1), checkUser),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if flags.secrets, err = secrets.read(); err != nil {
				return err
			}
			if flags.keys, err = keys.read(); err != nil {
				return err
			}
			flags.asJSON = true
			return flags.connect(cmd, func(c *connection) error { return show(c, args[0]) })
		},
	}
	flags.addTo(cmd)
	secrets.addTo(cmd)
	keys.addTo(cmd)
	return cmd
}

func (c *connection) answersOf(user string) (answers []middleware.StoredAnswer, _ error) {
	err := c.step(func(ctx context.Context) (err error) {
		answers, err = c.cache.ShowUser(ctx, user)
		return err
	})
	return answers, err
}

func show(c *connection, user string) error {
	answers, err := c.answersOf(user)
	if errors.Is(err, middleware.ErrUnknownSecret) {
		err = fmt.Errorf("%w\nthe list is not complete; give the missing secret %s", err, secretsOption().advice())
	} else if err != nil {
		return err
	}
	sealed := 0
	for _, a := range answers {
		if a.Unreadable == "sealed" {
			sealed++
		}
	}
	if sealed > 0 {
		err = errors.Join(err, fmt.Errorf("no key that was given opens %s; give the missing one %s",
			count(sealed, "answer"), keysOption().advice()))
	}
	return errors.Join(c.print(showResult{user, answers}, ""), err)
}
