package codec_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/codec"
	"github.com/lastgood/lastgood/internal/testing/testrig"
)

func TestANewFieldThatCannotBeStoredIsNotMadeUp(t *testing.T) {
	type (
		hidden struct {
			Y, X  int
			debts []int
		}
		undeclared struct {
			X, Y  int
			Owner user
		}
		bare struct{ debts []int }
	)
	var catalog codec.Catalog
	first := deploy[point](t, &catalog, "t", nil)
	old := first.save(t, point{1, 2})

	next := deploy[hidden](t, &catalog, "t", nil)
	next.loses(t, "value.debts is new, and neither skipped nor marked optional")
	next.misses(t, old, "value.debts is new")
	next.serves(t, next.save(t, hidden{X: 1}), hidden{X: 1})
	first.serves(t, next.save(t, hidden{X: 1}), point{1, 0})
	deploy[hidden](t, new(catalog), "t", with(codec.Skip[hidden]("debts"))).serves(t, old, hidden{2, 1, nil})
	deploy[undeclared](t, new(catalog), "t", nil).misses(t, old, "value.owner is new")

	lenient := deploy[undeclared](t, &catalog, "t", with(codec.Optional[undeclared]("Owner")))
	lenient.serves(t, old, undeclared{1, 2, nil})
	declared := deploy[undeclared](t, &catalog, "t", users)
	lenient.misses(t, declared.save(t, undeclared{Owner: anonymous{}}), "value.owner was stored")

	empty := deploy[struct{}](t, &catalog, "e", nil).save(t, struct{}{})
	only := deploy[bare](t, &catalog, "e", nil)
	only.misses(t, empty, "value.debts is new")
	only.serves(t, only.save(t, bare{debts: nil}), bare{})
}

func TestRenamingAStructThatIsEmbeddedByPointerLosesNothing(t *testing.T) {
	type (
		Base   struct{ ID, Rev int }
		Common struct{ Rev, ID int }
		Other  struct{ ID, Rev int }
		Part   struct{ ID int }
		v1     struct {
			*Base
			Name string
		}
		v2 struct {
			Name string
			*Common
		}
	)
	var catalog codec.Catalog
	before, after := deploy[v1](t, &catalog, "t", nil), deploy[v2](t, &catalog, "t", nil)
	old := before.save(t, v1{&Base{1, 2}, "a"})
	after.loses(t)
	after.serves(t, old, v2{"a", &Common{2, 1}})
	after.serves(t, before.save(t, v1{}), v2{})
	before.serves(t, after.save(t, v2{"a", &Common{2, 1}}), v1{&Base{1, 2}, "a"})
	if keyOf(v1{&Base{1, 2}, "a"}) != keyOf(v2{"a", &Common{2, 1}}) || keyLosses[v1, v2]() != "" {
		t.Error("the struct's name reaches the key")
	}

	// What is not plainly a new name for the same struct is a new field.
	type two struct {
		*Common
		*Other
	}
	type added struct {
		*Other `lastgood:",optional"`
	}
	deploy[two](t, new(catalog), "t", nil).misses(t, old, "is new")
	deploy[struct{ *Part }](t, new(catalog), "t", nil).misses(t, old, "value.part is new")
	deploy[struct{ Other *Other }](t, new(catalog), "t", nil).misses(t, old, "value.other is new")
	deploy[added](t, new(catalog), "t", nil).misses(t, old, "value.other may have been stored as base")
	distinct(t, two{}, two{Common: &Common{}}, two{Other: &Other{}})
}

func changesInJSON[Old, New any](t *testing.T, v Old) {
	t.Helper()
	type holder[T any] struct{ Amount T }
	var catalog codec.Catalog
	old := deploy[holder[Old]](t, &catalog, "t", with(codec.Encode[holder[Old]](codec.JSON))).save(t, holder[Old]{v})
	deploy[holder[New]](t, &catalog, "t", with(codec.Encode[holder[New]](codec.JSON))).misses(t, old, "Amount")
}

func TestAChangeThatJSONWouldPaperOverIsAMiss(t *testing.T) {
	changesInJSON[*int, int](t, nil)
	changesInJSON[[]*int, []int](t, []*int{nil})
	changesInJSON[[2]int, [3]int](t, [2]int{1, 2})
	changesInJSON[[3]int, [2]int](t, [3]int{1, 2, 3})
	changesInJSON[map[int64]bool, map[time.Duration]bool](t, map[int64]bool{30: true})
}

// maybe has a common fault: it reads null as zero.
type maybe struct{ cents *int }

func (m maybe) MarshalJSON() ([]byte, error) { return json.Marshal(m.cents) }

func (m *maybe) UnmarshalJSON(data []byte) error {
	m.cents = new(int)
	return json.Unmarshal(data, m.cents)
}

func TestAMarshallerThatTurnsNilIntoZeroIsNotTrusted(t *testing.T) {
	roundTrip(t, nil, maybe{new(0)})
	_, err := testrig.Must(codec.New[maybe](nil)).Append(nil, maybe{})
	wantError(t, err, "does not give the same value back")
}

// time.Local is all zero until its first use, and a copy of that is UTC.
func TestAZoneThatIsNotYetLoadedIsNotStoredAsUTC(t *testing.T) {
	type branch struct{ Zone *time.Location }
	roundTrip(t, nil, branch{})
	_, err := testrig.Must(codec.New[branch](nil)).Append(nil, branch{new(time.Location)})
	wantError(t, err, "Zone", "codec.Custom")
}

func TestAnOptionalFieldThatGainsANamesakeIsNotReadAsZero(t *testing.T) {
	type (
		Base struct {
			Note string `lastgood:",optional"`
		}
		v1 struct{ Base }
		v2 struct {
			Base
			Note string `lastgood:",optional"`
		}
	)
	var catalog codec.Catalog
	before, after := deploy[v1](t, &catalog, "t", nil), deploy[v2](t, &catalog, "t", nil)
	after.misses(t, before.save(t, v1{Base{"a"}}), "value.Base.Note may have been stored as note")
	before.misses(t, after.save(t, v2{Base{"a"}, "b"}), "value.note may have been stored as")
}
