package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lastgood/lastgood/internal/storage"
	"github.com/lastgood/lastgood/middleware"
)

const (
	secretVariable = "LASTGOOD_SECRET"
	maxSecretBytes = 64 << 10
)

type eraseResult struct {
	Methods []string `json:"erased_from"`
}

func newEraseCommand() *cobra.Command {
	var (
		flags storeFlags
		files []string
	)
	cmd := &cobra.Command{
		Use:   "erase USER",
		Short: "Remove a user's answers from every per-user method",
		Long: `Remove a user's answers from every per-user method in the store, and beat the
writes that are queued or in flight on any instance.

USER is exactly what the service's PerUser func returns. Users are stored only as
hashes, so a mistyped one erases nothing and is not an error.

If services set Options.Secret, give it in ` + secretVariable + ` or a file, and
likewise each earlier secret that stored answers were written with. A secret may be
raw, hex or base64. If one is missing, the command erases what it can and fails.`,
		Example: `  lastgood erase user-4711 --store lastgood.db
  lastgood erase user-4711 --secret-file /run/secrets/new --secret-file /run/secrets/old --yes`,
		Args: expectArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			user := args[0]
			if strings.TrimSpace(user) == "" {
				return errors.New("the user is empty; give the id that the service's PerUser func returns")
			}
			// An id from a CRLF file would erase nobody, and report success.
			if strings.ContainsAny(user, "\r\n\ufeff") {
				return fmt.Errorf("the user %q has a line ending or a byte order mark from the file that it came from; remove it", user)
			}
			secrets, err := readSecrets(files)
			if err != nil {
				return err
			}
			return flags.connect(cmd, secrets, func(c *connection) error { return erase(c, user) })
		},
	}
	flags.addWithConfirmationTo(cmd)
	cmd.Flags().StringArrayVar(&files, "secret-file", nil, "a `FILE` that holds one secret; may be repeated")
	return cmd
}

func erase(c *connection, user string) error {
	methods, err := c.methods()
	if err != nil {
		return err
	}
	names := methodNames(slices.DeleteFunc(methods, func(m middleware.MethodStatus) bool { return !m.PerUser }))
	if err := c.confirm("This erases the user %q from every per-user method: %s.", user, list(names)); err != nil {
		return err
	}
	err = c.step(func(ctx context.Context) error { return c.cache.EraseUser(ctx, user) })
	if errors.Is(err, storage.ErrUnknownSecret) {
		return fmt.Errorf("%w\nthe erasure is not complete; give the missing secret in %s or with --secret-file", err, secretVariable)
	} else if err != nil {
		return err
	}
	return c.print(eraseResult{names}, fmt.Sprintf("Erased from: %s.", list(names)))
}

func readSecrets(files []string) (secrets [][]byte, _ error) {
	add := func(source string, text []byte) error {
		found := readings(text)
		if len(found) == 0 || len(text) > maxSecretBytes {
			return fmt.Errorf("%s is not a secret: one has between %d and %d bytes", source, storage.MinSecretBytes, maxSecretBytes)
		}
		secrets = append(secrets, found...)
		return nil
	}
	if text := os.Getenv(secretVariable); text != "" {
		if err := add(secretVariable, []byte(text)); err != nil {
			return nil, err
		}
	}
	for _, name := range files {
		f, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--secret-file: %w", err)
		}
		text, err := io.ReadAll(io.LimitReader(f, maxSecretBytes+1))
		if err = errors.Join(err, f.Close()); err == nil {
			err = add(name, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return secrets, nil
}

// readings returns each secret that a service may have made of text. Nothing is
// guessed: the store's fingerprints pick the right one.
func readings(text []byte) [][]byte {
	trimmed := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	all := [][]byte{text, trimmed}
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if secret, err := decode(strings.TrimRight(string(trimmed), "=")); err == nil {
			all = append(all, secret)
		}
	}
	return slices.DeleteFunc(all, func(secret []byte) bool { return len(secret) < storage.MinSecretBytes })
}
