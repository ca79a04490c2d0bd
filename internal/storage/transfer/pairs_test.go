package transfer_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
)

// The destination's fleet is live throughout, and has its fields in another order.
func TestAMoveBetweenEachPairOfStores(t *testing.T) {
	teststore.Each(t, func(t *testing.T, from string) {
		source := teststore.Open(t, from)
		sealing := middleware.Options{EncryptionKeys: [][]byte{bytes.Repeat([]byte{1}, 32)}}
		old := start(t, teststore.Open(t, from), accountOf, middleware.Options{})
		oldSealing := start(t, teststore.Open(t, from), accountOf, sealing)

		teststore.Each(t, func(t *testing.T, to string) {
			target, moved := teststore.Open(t, to), start(t, teststore.Open(t, to), reorderedOf, sealing)
			user := func(role string) string { return role + " in " + t.Name() }
			for _, role := range []string{"kept", "newer there", "newer here", "forgotten", "erased", "erased there", "back"} {
				old.save(1, user(role))
			}
			oldSealing.save(1, user("sealed"))
			moved.save(2, user("newer there"), user("only there"), user("only there, forgotten here"))
			moved.erase(user("erased there"))

			mustCopy(t, source, target)
			moved.wantServed(1, user("kept"), user("sealed"), user("newer here"), user("forgotten"), user("erased"))
			moved.wantServed(2, user("newer there"), user("only there"))
			moved.wantServed(0, user("erased there"))
			copied := cells(t, target)
			for key, want := range cells(t, source) {
				got := copied[key]
				if got.Stamp == want.Stamp && (got.TTL-want.TTL).Abs() > time.Minute {
					t.Errorf("a cell with %v to live has %v in the copy", want.TTL, got.TTL)
				}
			}

			old.save(3, user("newer here"), user("new"))
			old.erase(user("erased"))
			for _, role := range []string{"forgotten", "back", "only there, forgotten here"} {
				old.forget(user(role))
			}
			moved.save(4, user("back"))
			for range 2 {
				mustCopy(t, source, target)
				moved.wantServed(0, user("forgotten"), user("erased"), user("erased there"), user("only there, forgotten here"))
				moved.wantServed(1, user("kept"), user("sealed"))
				moved.wantServed(2, user("newer there"), user("only there"))
				moved.wantServed(3, user("newer here"), user("new"))
				moved.wantServed(4, user("back"))
			}
			old.wantServed(0, user("only there"), user("back"))
			old.wantServed(1, user("newer there"))
		})
	})
}
