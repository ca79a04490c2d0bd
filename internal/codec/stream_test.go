package codec_test

import (
	"bytes"
	"context"
	"database/sql"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

type (
	download[S any] struct {
		Name string
		Body S
	}
	cursor struct{ at int }
)

func (c *cursor) Next() bool { c.at++; return true }

func holdsStream[T any](opts *codec.Options, v T) bool {
	return testrig.Must(codec.New[T](opts)).HoldsStream(&v)
}

func checkStream[S any](t *testing.T, stream S) {
	t.Helper()
	type answer = download[S]
	for _, opts := range []*codec.Options{nil, with(codec.Skip[answer]("Body"))} {
		full := answer{"a", stream}
		if !holdsStream(opts, full) || !holdsStream(opts, map[string][]*answer{"k": {nil, {}, &full}}) {
			t.Errorf("the stream in %T was not found", full)
		}
		if holdsStream(opts, answer{Name: "a"}) {
			t.Errorf("a nil stream in %T was found", full)
		}
		refuses(t, opts, full, "Body")
		roundTrip(t, opts, answer{Name: "a"})
	}
}

func TestAnAnswerWithAStreamIsFoundAndNeverStored(t *testing.T) {
	checkStream(t, io.NopCloser(strings.NewReader("x")))
	checkStream(t, bytes.NewBufferString("x"))
	checkStream[any](t, strings.NewReader("x"))
	checkStream(t, []io.Reader{strings.NewReader("x")})
	checkStream(t, make(<-chan int))
	checkStream[iter.Seq[int]](t, slices.Values([]int{1}))
	checkStream(t, &cursor{1})

	buffered := download[*bytes.Buffer]{Body: bytes.NewBufferString("x")}
	refuses(t, with(codec.Skip[bytes.Buffer]("buf")), buffered, "stream")
	refuses(t, with(codec.Encode[download[*bytes.Buffer]](codec.JSON)), buffered, "stream")

	response := &http.Response{Body: io.NopCloser(nil)}
	if !holdsStream(nil, response) || !holdsStream(nil, map[string]any{"a": []any{response}}) ||
		!holdsStream(with(codec.Skip[download[*http.Response]]("Body")), download[*http.Response]{Body: response}) {
		t.Error("the body of a response was not found")
	}
}

func TestOtherUnstoredFieldsAreNotStreams(t *testing.T) {
	type answer struct {
		Doc    any
		Done   chan struct{}   `lastgood:"-"`
		Ctx    context.Context `lastgood:"-"`
		Client *http.Client    `lastgood:"-"`
		DB     *sql.DB         `lastgood:"-"`
		Notify func()          `lastgood:"-"`
	}
	v := answer{map[string]any{"a": []any{1, "x"}}, make(chan struct{}), t.Context(), &http.Client{}, &sql.DB{}, func() {}}
	if _, err := testrig.Must(codec.New[answer](nil)).Append(nil, v); err != nil || holdsStream(nil, v) {
		t.Errorf("taken for a stream: %v", err)
	}
}

func TestAnAnswerStoredWithoutItsStreamIsAMiss(t *testing.T) {
	type answer = download[io.Reader]
	var catalog codec.Catalog
	// This is the layout of a release that skipped Body whatever it held.
	old := deploy[struct{ Name string }](t, &catalog, "t", nil).save(t, struct{ Name string }{"a"})
	deploy[answer](t, &catalog, "t", with(codec.Skip[answer]("Body"))).misses(t, old, "value.body")
}

func TestTheSearchForAStreamEndsOnACycle(t *testing.T) {
	loop := map[string]any{}
	loop["a"], loop["b"] = loop, loop
	if !holdsStream(nil, loop) {
		t.Error("a search that ran out must report a stream")
	}
}

func TestAFieldHiddenFromJSONIsNotStored(t *testing.T) {
	type (
		Secrets struct{ PIN int }
		login   struct {
			Name    string
			Hash    string `json:"-"`
			Dash    string `json:"-,"` //nolint:staticcheck // this names the field "-"
			Secrets `json:"-"`
		}
	)
	refuses(t, nil, []login{{Hash: secret}}, "Hash", `json:"-"`, "codec.Include", "codec.Skip")
	refuses(t, nil, login{Secrets: Secrets{1}}, "Secrets")
	roundTrip(t, nil, login{Name: "a", Dash: "b"})

	// With Include, the layout and the bytes are those of a release that ignored the tag.
	var catalog codec.Catalog
	before := deploy[login](t, &catalog, "t", with(codec.Include[login]("Hash"), codec.Include[login]("Secrets")))
	after := deploy[login](t, &catalog, "t", nil)
	after.runs(t)
	after.loses(t)
	full := login{"a", "hash", "b", Secrets{1}}
	after.serves(t, before.save(t, full), full)

	key := testrig.Must(codec.NewKey[login](nil))
	if got := testrig.Must(key.Append(nil, full)); !bytes.Contains(got, []byte("\x04hashs\x04hash")) {
		t.Errorf("the key %q lacks the field", got)
	}
}

// byHand writes Raw into its JSON itself, as the types of Kubernetes do.
type byHand struct {
	Raw  string `json:"-"`
	Hash string `json:"-"`
}

func (b byHand) MarshalJSON() ([]byte, error) { return []byte(b.Raw), nil }

func (b *byHand) UnmarshalJSON(data []byte) error {
	b.Raw = string(data)
	return nil
}

func TestAFieldThatItsTypeWritesToJSONIsStored(t *testing.T) {
	roundTrip(t, nil, []byHand{{Raw: "{}"}})
	refuses(t, nil, byHand{"{}", secret}, "Hash")
}

func TestJSONMustCoverAKey(t *testing.T) {
	type query struct {
		Text   string
		Tenant string `json:"-"`
		user   int
	}
	key := testrig.Must(codec.NewKey[[]query](&codec.KeyOptions{Encodings: []codec.Encoding{codec.JSON}}))
	testrig.Must(key.Append(nil, []query{{Text: "a"}}))
	for _, q := range []query{{Text: "\xff"}, {Tenant: "a"}, {user: 1}} {
		_, err := key.Append(nil, []query{{}, q})
		wantError(t, err, "leave part of the key out")
	}
}
