package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/teststore"
)

func TestEveryRequestIsAnswered(t *testing.T) {
	teststore.Each(t, func(t *testing.T, store string) {
		var out strings.Builder
		if err := run(t.Context(), &out, store); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		for _, want := range []string{
			`backend is up +10/10 +10/10 +backend +- +closed`,
			`backend killed +0/10 +10/10 +fallback +\S+s +open`,
			`client restarted +0/10 +10/10 +fallback +\S+s +open`,
			`without lastgood: 40 of 80`,
			`with lastgood: +80 of 80`,
		} {
			if !regexp.MustCompile(want).MatchString(out.String()) {
				t.Errorf("no line matches %q in:\n%s", want, &out)
			}
		}
	})
}

func TestUnwritableStoreIsNamed(t *testing.T) {
	store := filepath.Join(t.TempDir(), "missing", "lastgood.db")
	if err := run(t.Context(), new(strings.Builder), store); err == nil || !strings.Contains(err.Error(), "missing") {
		t.Errorf("got %v", err)
	}
}
