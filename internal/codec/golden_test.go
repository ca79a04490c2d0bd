package codec_test

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"hash/crc32"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(strings.ReplaceAll(string(testrig.Must(os.ReadFile(path))), "\r\n", "\n"), got); diff != "" {
		t.Errorf("%s differs (-want +got):\n%s", path, diff)
	}
}

type (
	financialData struct {
		Balance *big.Int
		Updated time.Time
	}
	account struct {
		ID        UUID
		Tags      []string
		User      registered
		Financial *financialData
	}

	product struct {
		ID   int64
		Name string
	}
	userOffers   struct{ Offers map[string]product }
	userProducts struct{ Products []product }
	userInfo     struct {
		Offers   userOffers
		Products userProducts
	}

	offerKey struct {
		User   string
		Number int
	}
	offer struct {
		Title      string
		Rate       float64
		ValidUntil time.Time `lastgood:",date"`
	}
)

func TestGoldenCQL(t *testing.T) {
	getOffer := method[offer]("get_offer", nil)
	getOffer.Key = testrig.Must(codec.NewKey[offerKey](nil)).Layout()
	for name, methods := range map[string][]codec.Method{
		"account": {method[account]("get_account", nil)},
		"user":    {method[user]("get_user", users)},
		"diamond": {
			method[userInfo]("user_info", nil), method[userOffers]("user_offers", nil),
			method[userProducts]("user_products", nil), method[product]("product", nil),
		},
		"get_offer": {getOffer},
	} {
		plan := codec.NewPlan(codec.Catalog{}, methods)
		checkSteps(t, codec.Schema{}, plan.Steps)
		checkSteps(t, codec.Schema{}, plan.Catalog.Schema.Steps())
		golden(t, name+".cql", plan.String())
		if name == "get_offer" {
			golden(t, name+".json", string(testrig.Must(plan.Catalog.MarshalText())))
		}
	}
}

func TestNames(t *testing.T) {
	type (
		Date struct {
			HTTPStatus, UserIDs, A2B, Счёт, ID, Id int //nolint:revive // two spellings of one name
			Inner                                  struct{ X int }
		}
		Пусто  struct{}
		tagged struct {
			_ struct{} `lastgood:"list"`
			X int
		}
		all struct {
			Date   Date
			None   Пусто
			Tagged tagged
			Page   page[*point]
			Tree   tree
			Any    any
		}
	)
	golden(t, "names.cql", deploy[all](t, new(codec.Catalog), "names", with(codec.TypeName[point]("spot_t"))).plan.String())
}

func TestACatalogueReadsBackAsEditorsSaveIt(t *testing.T) {
	text := testrig.Must(os.ReadFile("testdata/get_offer.json"))
	var catalog codec.Catalog
	if err := catalog.UnmarshalText(append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)); err != nil {
		t.Fatal(err)
	}
	golden(t, "get_offer.json", string(testrig.Must(catalog.MarshalText())))
	wantError(t, catalog.UnmarshalText([]byte("<<<<<<< HEAD")), "not a catalogue")
	wantError(t, catalog.UnmarshalText([]byte(`{"format":2}`)), "format 2")
	wantError(t, catalog.UnmarshalText([]byte(`{"format":1,"tables":{"t":{"releases":[{}]}}}`)), "lacks its key")
}

func keyOf[K any](key K, overrides ...codec.Override) string {
	return string(testrig.Must(testrig.Must(codec.NewKey[K](&codec.KeyOptions{Overrides: overrides})).Append(nil, key)))
}

// These bytes find stored answers. A change to one orphans them in every store.
func TestGoldenKeys(t *testing.T) {
	for i, c := range []struct{ got, want string }{
		{keyOf(offerKey{"ann", 7}), "{\x06numberi\x0e\x04users\x03ann\x00"},
		{keyOf(struct{}{}), "{\x00"},
		{keyOf([]*bool{nil, new(true), new(false)}), "[n10\x00"},
		{keyOf(new(*int)), "*n"},
		{keyOf(int8(-1)), "i\x01"},
		{keyOf(uint16(65535)), "u\xff\xff\x03"},
		{keyOf(float32(1)), "f\x3f\x80\x00\x00"},
		{keyOf(-2.0), "F\xc0\x00\x00\x00\x00\x00\x00\x00"},
		{keyOf([2]byte{1, 2}), "x\x02\x01\x02"},
		{keyOf(time.Nanosecond), "d\x02"},
		{keyOf(time.Unix(1, 2).UTC()), "t\x02\x02Z"},
		{keyOf(time.Unix(1, 2).In(time.FixedZone("X", 3))), "t\x02\x02+\x06\x01X"},
		{keyOf(time.UTC), "zZ"},
		{keyOf(map[string]int{"b": 1, "a": 2}), "Ms\x01ai\x04s\x01bi\x02\x00"},
		{keyOf(map[int]struct{}{2: {}, 1: {}}), "Si\x02i\x04\x00"},
		{keyOf(big.NewInt(-129)), "e\x06varint\x00\x00\x00\x02\xff\x7f"},
		{keyOf(netip.MustParseAddr("10.0.0.1")), "e\x04inet\x00\x00\x00\x04\x0a\x00\x00\x01"},
		{keyOf[any]("a"), "v\x06strings\x01a"},
		{keyOf[user](admin{}, users.Overrides...), "v\x05admin{\x05tokenn\x00"},
		{keyOf(token{"a"}), "{\x04texts\x01a\x00"},
		{keyOf(token{"a"}, codec.Encode[token](codec.Text)), "E\x04text\x00\x00\x00\x01a"},
	} {
		if c.got != c.want {
			t.Errorf("key %d is %q, want %q", i, c.got, c.want)
		}
	}
}

func TestGoldenCells(t *testing.T) {
	c := testrig.Must(codec.New[*offer](nil))
	const layout = `[{"kind":"struct","members":[{"name":"value","type":1,"nullable":true}]},{"kind":"struct","members":[` +
		`{"name":"title","kind":"string","cql":"text"},{"name":"rate","kind":"float64","cql":"double"},{"name":"valid_until","kind":"date","cql":"date"}]}]`
	if got := c.Layout(); got.String() != layout || got.ID() != 0xc704e555d66c7da3 {
		t.Errorf("the layout is %#x: %v", got.ID(), got)
	}
	const head = "00000008 0000000000000001  00000008 0000000000000002  00000004"
	for tail, cell := range map[string]codec.Cell{
		"ffffffff  0000001a  00000002 6869  00000008 3ff0000000000000  00000004 80000001": {
			Value: testrig.Must(c.Append(nil, &offer{"hi", 1, time.Unix(86400, 0).UTC()})),
		},
		"ffffffff  ffffffff": {Value: testrig.Must(c.Append(nil, nil))},
		"00000002 abcd":      {Sealed: []byte{0xab, 0xcd}},
	} {
		unhex := func(s string) []byte { return testrig.Must(hex.DecodeString(strings.ReplaceAll(s, " ", ""))) }
		sum := crc32.Checksum(unhex(head+tail), crc32.MakeTable(crc32.Castagnoli))
		want := unhex(fmt.Sprintf("%s%08x%s", head, sum, tail))
		cell.Layout, cell.Time = 1, 2
		if got := cell.Append([]byte("x"))[1:]; !bytes.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
		if diff := cmp.Diff(cell, testrig.Must(codec.ParseCell(want))); diff != "" {
			t.Error(diff)
		}
		for bit := range 8 * len(want) {
			flipped := bytes.Clone(want)
			flipped[bit/8] ^= 1 << (bit % 8)
			if _, err := codec.ParseCell(flipped); err == nil {
				t.Errorf("bit %d flips unnoticed", bit)
			}
			if _, err := codec.ParseCell(want[:bit/8]); err == nil {
				t.Errorf("%d bytes pass for the whole cell", bit/8)
			}
		}
	}
}
