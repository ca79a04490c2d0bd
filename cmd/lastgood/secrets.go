package main

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	secretVariable = "LASTGOOD_SECRET"
	keyVariable    = "LASTGOOD_ENCRYPTION_KEY"
	maxSecretFile  = 64 << 10
)

// A secretSource is a variable and a flag that names files, each of which holds one secret or key.
type secretSource struct {
	noun, variable, flag string
	minBytes, maxBytes   int
	files                []string
}

// secretsOption has the values of middleware.Options.Secret.
func secretsOption() *secretSource {
	return &secretSource{
		noun: "a secret", variable: secretVariable, flag: "secret-file", minBytes: 16, maxBytes: maxSecretFile,
	}
}

// keysOption has the values of middleware.Options.EncryptionKeys.
func keysOption() *secretSource {
	return &secretSource{noun: "an encryption key", variable: keyVariable, flag: "key-file", minBytes: 32, maxBytes: 32}
}

func (s *secretSource) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&s.files, s.flag, nil,
		"a `FILE` that holds "+s.noun+", as $"+s.variable+" may; can be repeated")
}

// advice says how to give what was missing.
func (s *secretSource) advice() string { return "in " + s.variable + " or with --" + s.flag }

// read returns every reading of what was given.
func (s *secretSource) read() (all [][]byte, _ error) {
	add := func(origin string, text []byte) error {
		found := slices.DeleteFunc(readings(text), func(b []byte) bool { return len(b) < s.minBytes || len(b) > s.maxBytes })
		if len(found) > 0 && len(text) <= maxSecretFile {
			all = append(all, found...)
			return nil
		}
		size := fmt.Sprint(s.minBytes)
		if s.maxBytes > s.minBytes {
			size = fmt.Sprintf("between %d and %d", s.minBytes, s.maxBytes)
		}
		return fmt.Errorf("%s is not %s: one has %s bytes, raw or in hex or base64, and nothing else", origin, s.noun, size)
	}
	if text := os.Getenv(s.variable); text != "" {
		if err := add(s.variable, []byte(text)); err != nil {
			return nil, err
		}
	}
	for _, name := range s.files {
		text, err := readSmallFile(name)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", s.flag, err)
		}
		if err := add(name, text); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, bytes.Compare)
	return slices.CompactFunc(all, bytes.Equal), nil
}

func readSmallFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(f, maxSecretFile+1))
	return text, errors.Join(err, f.Close())
}

// readings returns each value that a service may have made of a file. Nothing is
// guessed: a secret's fingerprint picks the right one, and so does a key's cipher.
func readings(file []byte) [][]byte {
	// Raw bytes may themselves end in what looks like white space.
	oneLine := bytes.TrimSuffix(file, []byte("\n"))
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	all := [][]byte{file, oneLine, bytes.TrimSuffix(oneLine, []byte("\r")), bytes.TrimSpace(text)}

	// Tools wrap their lines, or put spaces between bytes.
	digits := strings.TrimRight(strings.Join(strings.Fields(string(text)), ""), "=")
	for _, decode := range []func(string) ([]byte, error){
		hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString,
	} {
		if value, err := decode(digits); err == nil {
			all = append(all, value)
		}
	}
	return all
}
