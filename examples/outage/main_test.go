package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

func TestEveryRequestIsAnswered(t *testing.T) {
	teststore.Each(t, func(t *testing.T, store string) {
		var out strings.Builder
		if err := run(t.Context(), &out, store); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		for _, want := range []string{
			`backend is up +50/50 +\d+ ms +50/50 +\d+ ms +\d+ fresh`,
			`maintenance page +0/50 +\d+ ms +50/50 .* false_success`,
			`backend killed +0/50 +\d+ ms +50/50`,
			`client restarted +0/50 +\d+ ms +50/50 .* open`,
			`still up +100/100 +\d+ ms +100/100 .* fresh`,
			`still slow +100/100 +\d{4} ms +100/100 +\d{1,3} ms .* shed`,
			`without lastgood: 450 of 600`,
			`with lastgood: +600 of 600`,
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

func TestWrongAnswersAreCaught(t *testing.T) {
	fallback := middleware.Result{Origin: middleware.Fallback}
	for name, r := range map[string]reply{
		"outdated":         {body: rate("USD", 1), result: fallback},
		"another currency": {body: rate("GBP", 2), result: fallback},
		"stale as fresh":   {body: rate("USD", 2), result: middleware.Result{Origin: middleware.Backend}},
	} {
		r.currency = "USD"
		if d := (&demo{newest: map[string]int64{"USD": 2}}); d.check([]reply{r}, 3) == nil {
			t.Errorf("%s: passed the check", name)
		}
	}
}
