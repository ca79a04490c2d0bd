package httpclient

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

func FuzzGraphQL(f *testing.F) {
	f.Add(`query Q($a: I = {b: "}"}) { a } mutation M { b }`, "Q")
	f.Add(`{"errors":[{"message":"a","extensions":{"code":403}}],"data":{"a":null}}`, `"""\"""`)
	f.Fuzz(func(t *testing.T, text, name string) {
		kindOfDocument(text, name)
		kindOfBody("", []byte(text))
		parseGraphQLErrors([]byte(text))

		// Whatever a string or a comment holds, it neither hides a mutation nor makes one.
		quoted, _ := json.Marshal(text)
		comment := "#" + strings.NewReplacer("\r", "", "\n", "").Replace(text) + "\n"
		block := `"""` + strings.ReplaceAll(text, `"""`, `\"""`) + ` """`
		query := comment + "query A { a(b: " + string(quoted) + ", c: " + block + ") }"
		if got := kindOfDocument(query, ""); got != graphQLQuery {
			t.Errorf("%q is %d", query, got)
		}
		if got := kindOfDocument(query+" mutation B { b }", "B"); got != graphQLOther {
			t.Errorf("a mutation after %q is %d", query, got)
		}
	})
}

func FuzzValidJSONIsNeverSuspected(f *testing.F) {
	f.Add(` {"a":[1,2]} `)
	f.Add(strings.Repeat("1", 100))
	f.Fuzz(func(t *testing.T, body string) {
		stored := httpResponse{Status: http.StatusOK, Header: "Content-Type: application/json\n", Body: body}
		got := formOf(http.StatusOK, stored.header(), []byte(body))
		if json.Valid([]byte(body)) && (got != formJSON || stored.form() != formJSON) {
			t.Errorf("%q has the form %d, and %d when stored", body, got, stored.form())
		}
	})
}

func FuzzKeysHideNothing(f *testing.F) {
	f.Add("a=1&ts=2", "AWS4-HMAC-SHA256 Credential=ID/20260101/eu/s3/aws4_request, Signature=1")
	f.Fuzz(func(t *testing.T, query, authorization string) {
		k := newKeyer(false, &Options{IgnoreQuery: []string{"ts"}})
		before, _ := url.ParseQuery(query)
		after, _ := url.ParseQuery(k.query(&url.URL{RawQuery: query}))
		for name, values := range before {
			if strings.TrimSpace(name) != "ts" && len(after[name]) != len(values) {
				t.Errorf("%q lost %q", query, name)
			}
		}
		id, _, _ := strings.Cut(authorization, "/")
		if signer := awsSigner(authorization); signer != "" && !strings.HasPrefix(signer, id+"/") {
			t.Errorf("the signer of %q is %q", authorization, signer)
		}
	})
}

func FuzzFreshness(f *testing.F) {
	f.Add("max-age=5, max-stale", "Mon, 01 Mar 1999 00:00:00 GMT", strconv.Itoa(1<<40))
	transport := &Transport{keyer: newKeyer(false, &Options{})}
	f.Fuzz(func(t *testing.T, directives, date, age string) {
		h := http.Header{"Cache-Control": {directives}, "Date": {date}, "Expires": {age}, "Age": {age}, "Etag": {date}}
		initial := transport.initialAge(h)
		fresh := transport.freshnessOf(h, initial)
		if initial < 0 || fresh.lifetime < 0 || fresh.ageLimit(false) < 0 || fresh.ageLimit(false) > fresh.ageLimit(true) {
			t.Errorf("%v: age %v, lifetime %v, limit %v", h, initial, fresh.lifetime, fresh.ageLimit(false))
		}
	})
}

func TestBufferClassesFit(t *testing.T) {
	for size := 0; size < 10<<20; size += 1 + size/97 {
		class, capacity := sizeClass(size)
		again, _ := sizeClass(capacity)
		if capacity < size || capacity > max(minBuffer, size+size/4) || again != class {
			t.Fatalf("%d bytes: class %d of %d, which is freed to class %d", size, class, capacity, again)
		}
	}
}
