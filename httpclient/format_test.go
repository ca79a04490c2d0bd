package httpclient

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// If this fails, a release would orphan every stored response.
func TestKeyBytesNeverChange(t *testing.T) {
	req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "https://u:p@api.test/a%2Fb?q=1", nil)
	req.Host = "tenant"
	req.Header = http.Header{"X-B": {"2", "3"}, "Cookie": {"c"}, "User-Agent": {"left out"}}
	const resource = "\x04POST\x05https\x08api.test\x06tenant\x00\x06/a%2Fb\x03q=1\x04body"
	for perUser, variant := range map[bool]string{
		false: "\x03u:p" + "\x06Cookie\x01\x01c" + "\x03X-B\x02\x012\x013",
		true:  "\x00" + "\x06Cookie\x01\x01c" + "\x03X-B\x02\x012\x013",
	} {
		c := newCall(&Transport{keyer: newKeyer(perUser, &Options{}), hosts: &hosts{limit: 1}}, req, []byte("body"))
		if string(c.key.Resource) != resource || string(c.key.Variant) != variant {
			t.Errorf("per user %t: got %q and %q", perUser, c.key.Resource, c.key.Variant)
		}
	}
}

func FuzzHeadersSurviveStorage(f *testing.F) {
	f.Add(`no-cache="a, \"b", max-age=5`, " <a>: b ")
	f.Add(`"\`, "line\nSet-Cookie: a=1")
	f.Fuzz(func(t *testing.T, directives, link string) {
		transport := &Transport{keyer: newKeyer(false, &Options{})}
		fresh := transport.freshnessOf(http.Header{"Cache-Control": {directives}}, 0)
		if fresh.ageLimit(false) < 0 {
			t.Errorf("negative age limit for %q", directives)
		}
		stored := httpResponse{Header: string(appendHeader(nil, http.Header{"Link": {link, link}}, transport.keyer.rules, &cacheControl{}))}
		h, want := stored.header(), strings.ReplaceAll(link, "\n", " ")
		if got := h["Link"]; len(h) != 2 || len(got) != 2 || got[0] != want || got[1] != want {
			t.Errorf("stored %q, got %q", link, h)
		}
	})
}
