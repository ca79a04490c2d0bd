package codec_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/storage/migrate"
	"github.com/lastgood/lastgood/internal/testing/localnode"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/store"
)

// The server checks every value against its type, and its JSON is its own reading of it.
func TestCassandraAcceptsAndUnderstandsEveryKindOfValue(t *testing.T) {
	type answer struct {
		All, Zero everything
		Times     []time.Time
		Счёт      **big.Int
	}
	location := teststore.Cassandra(t)
	s, c := teststore.Open(t, location), testrig.Must(codec.New[*answer](users))
	methods := []codec.Method{method[*answer]("answers", users)}
	var binding *codec.Binding
	if err := migrate.Run(t.Context(), s, methods, false, func(_ int, b *codec.Binding, err error) { binding = testrig.Must(b, err) }); err != nil {
		t.Fatal(err)
	}
	if plan := testrig.Must(migrate.Plan(t.Context(), s, methods)); len(plan.Steps) > 0 || !plan.Methods[0].Recorded {
		t.Errorf("the server's schema reads back differently:\n%v", plan)
	}

	at := time.Date(2024, 3, 9, 12, 0, 0, 0, time.UTC)
	r := release[*answer]{Codec: c, binding: binding}
	for name, v := range map[string]*answer{"nil": nil, "full": {All: filled, Times: []time.Time{at, at.Add(5)}, Счёт: new(big.NewInt(-128))}} {
		saved, key := r.save(t, v), store.Key{Partition: []byte(name)}
		if errs := s.Write(t.Context(), []store.Mutation{{Op: store.Put, Table: "answers", Key: key, Stamp: 1, Cell: saved.cell}}); errs != nil {
			t.Fatal(errs)
		}
		saved.cell = testrig.Must(s.Get(t.Context(), "answers", []store.Key{key}))[0].Cell
		r.serves(t, saved, v)
	}

	session := testrig.Must(localnode.Session(location))
	defer session.Close()
	keyspace, _, _ := strings.Cut(location[strings.LastIndex(location, "/")+1:], "?")
	var shown string
	if err := session.Query(`SELECT toJson(cell) FROM "`+keyspace+`".answers WHERE part = ?`, []byte("full")).Scan(&shown); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"count": 9223372036854775808`, `"at": {"at": "1970-01-01 00:00:01.000Z", "nanos": 2, "utc_offset": 3, "zone": "X"}`, `"day": "1970-01-01"`, `"big": -300`,
		`"ip": "1.2.3.4"`, `"id": "01000000-0000-0000-0000-000000000000"`, `"labels": {"a": "b"}`, `"set": [{"x": 1, "y": 2}]`,
		`"moderator": {"id": 1, "forums": ["f"]}`, `"2024-03-09 12:00:00.000Z", "nanos": 5`, `[-128]`,
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("the server's JSON lacks %s:\n%s", want, shown)
		}
	}
}
