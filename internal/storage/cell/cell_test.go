package cell

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/store"
	"github.com/lastgood/lastgood/store/storeutil"
)

func locate(user, resource, variant string) (a Address) {
	l := NewLocator(NewHasher(nil), "t", user != "")
	key, end := append(l.BeginKey(nil, user), resource...), NoVariant
	if variant != "" {
		key, end = append(key, variant...), len(key)
	}
	l.Locate(key, end, user, &a)
	return a
}

func TestKeysHaveTheDocumentedBytes(t *testing.T) {
	hash := func(s string) []byte {
		sum := sha256.Sum256([]byte(s))
		return sum[:16]
	}
	resource := hash("\x01P\x01t\x03ann/cards")
	a := locate("ann", "/cards", "en")
	got := a.Key()
	if !bytes.Equal(got.Partition, append(hash("\x01Uann"), resource[0]%16)) ||
		!bytes.Equal(got.Row, slices.Concat(resource, hash("\x01V"+string(resource)+"en"))) {
		t.Errorf("per-user key: %x", got)
	}
	a = locate("", "/cards", "")
	if got := a.Key(); !bytes.Equal(got.Partition, hash("\x01S\x01t/cards")) || len(got.Row) != 0 {
		t.Errorf("shared key: %x", got)
	}
}

func TestADeleteSharesItsShardAndItsOrderWithAllThatItCovers(t *testing.T) {
	clock := NewClock()
	now := clock.Now()
	for i := range 2000 {
		a := locate(fmt.Sprint("user", i%40), fmt.Sprint(i), "en")
		for _, cover := range []Address{a.Resource(), a.UserPartition()} {
			before, between, after := clock.Stamp(&a, now), clock.Stamp(&cover, now), clock.Stamp(&a, now)
			if cover.Shard() != a.Shard() || before >= between || between >= after {
				t.Fatalf("shards %d and %d, stamps %d, %d, %d", a.Shard(), cover.Shard(), before, between, after)
			}
		}
		if !slices.Contains(PartitionsOf(a.user), a.UserPartition()) {
			t.Fatal("a partition is not one of its user's")
		}
		if whole := ShardAddress(a.Shard()); whole.Shard() != a.Shard() {
			t.Fatalf("shard %d has the address of %d", a.Shard(), whole.Shard())
		}
	}
}

func TestEachScopeDeletesItsRowsAndNoOthers(t *testing.T) {
	target := locate("ann", "/cards", "en")
	others := []Address{target, locate("ann", "/cards", "fr"), {}, locate("bob", "/cards", "en")}
	for i := 0; others[2].UserPartition() != target.UserPartition(); i++ {
		others[2] = locate("ann", fmt.Sprint(i), "en")
	}
	for scope, at := range []Address{target, target.Resource(), target.UserPartition()} {
		m := Deleter{Table: "t"}.Append(nil, &at, Scope(scope), 1)[0]
		for i, a := range others {
			key := a.Key()
			covered := bytes.Equal(m.Key.Partition, key.Partition) &&
				(m.Op == store.Delete && bytes.Equal(m.Key.Row, key.Row) ||
					m.Op == store.DeleteRange && storeutil.Contains(m.Rows, key.Row))
			if covered != (i <= scope) {
				t.Errorf("scope %d covers address %d: %t", scope, i, covered)
			}
		}
	}
}

func TestASealedValueOpensOnlyInItsPlace(t *testing.T) {
	old, current := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	key := store.Key{Partition: []byte("ab"), Row: []byte("c")}
	sealed, err := NewKeyring([][]byte{old}).Seal("t", key, codec.Cell{Time: 5, Value: []byte("balance")})
	if err != nil || bytes.Contains(sealed.Sealed, []byte("balance")) || sealed.Value != nil {
		t.Fatalf("got %+v, %v", sealed, err)
	}
	ring := NewKeyring([][]byte{current, old})
	if value, err := ring.Open("t", key, sealed); string(value) != "balance" {
		t.Errorf("got %q, %v", value, err)
	}
	if _, err := ring.Open("t", store.Key{Partition: []byte("a"), Row: []byte("bc")}, sealed); err == nil {
		t.Error("it opened in another row")
	}
	sealed.Time++
	if _, err := ring.Open("t", key, sealed); err == nil {
		t.Error("it opened as a younger answer")
	}
}
