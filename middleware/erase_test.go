package middleware_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lastgood/lastgood/internal/testing/memstore"
	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/internal/testing/teststore"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store"
)

type Payment struct {
	At   time.Time
	Memo string
}

// A branch is an instance with one per-user method of each kind.
type branch struct {
	t       *testing.T
	cache   *middleware.Cache
	profile *middleware.Method[string, string]
	cards   *middleware.Batch[int, string]
	history *middleware.Interval[string, Payment]
}

var (
	everyKind = []string{"profile", "cards", "history"}
	payday    = time.Date(1999, 6, 1, 0, 0, 0, 0, time.UTC)
	// Enough to fall in every bucket of a user.
	cardIDs = func() (ids []int) {
		for id := range 100 {
			ids = append(ids, id)
		}
		return ids
	}()
)

func newBranch(t *testing.T, s store.Store, opts middleware.Options) *branch {
	b := &branch{t: t}
	b.cache, _ = testrig.NewCache(t, s, opts)
	b.profile = testrig.Must(middleware.NewMethod[string, string](b.cache, "profile", perUser, nil))
	b.cards = testrig.Must(middleware.NewBatch[int, string](b.cache, "cards", perUser, nil))
	b.history = testrig.Must(middleware.NewInterval[string](b.cache, "history", perUser, func(p Payment) time.Time { return p.At }, nil))
	return b
}

// private is in every answer of a user.
func private(user string) string { return "private data of " + user }

// calls returns a call of each kind for user, which reports whether it fell
// back. Its backend first runs gate, and fails if that does.
func (b *branch) calls(user string, gate func() error) []func() bool {
	return b.callsUnder(b.t.Context(), user, gate)
}

func (b *branch) callsUnder(ctx context.Context, user string, gate func() error) []func() bool {
	ctx = asUser(ctx, user)
	fellBack := func(res middleware.Result, got string) bool {
		if res.Origin == middleware.Fallback && got != private(user) {
			b.t.Errorf("%s was served %q", user, got)
		}
		return res.Origin == middleware.Fallback
	}
	return []func() bool{
		func() bool {
			got, res, _ := b.profile.Do(ctx, "me", func(context.Context, string) (string, error) { return private(user), gate() })
			return fellBack(res, got)
		},
		func() bool {
			got, res, _ := b.cards.Do(ctx, cardIDs, func(_ context.Context, ids []int) (map[int]string, error) {
				cards := map[int]string{}
				for _, id := range ids {
					cards[id] = private(user)
				}
				return cards, gate()
			})
			return fellBack(res, got[0])
		},
		func() bool {
			got, res, _ := b.history.Do(ctx, "main", payday, payday.AddDate(0, 1, 0), func(context.Context, string, time.Time, time.Time) ([]Payment, error) {
				return []Payment{{payday, private(user)}}, gate()
			})
			return fellBack(res.Result, append(got, Payment{})[0].Memo)
		},
	}
}

func (b *branch) visit(users ...string) {
	for _, user := range users {
		for _, call := range b.calls(user, func() error { return nil }) {
			call()
		}
	}
}

// served returns the methods that have any fallback for user.
func (b *branch) served(user string) (methods []string) {
	for i, call := range b.calls(user, func() error { return statusError(429) }) {
		if call() {
			methods = append(methods, everyKind[i])
		}
	}
	return methods
}

func (b *branch) wantServed(user string, want []string) {
	b.t.Helper()
	equal(b.t, "methods that serve "+user, b.served(user), want)
}

func (b *branch) flush() {
	b.t.Helper()
	testrig.Check(b.t, b.cache.Flush(b.t.Context()))
}

// A cutStore is a store that one instance can be cut off from.
type cutStore struct {
	store.Store
	cut atomic.Bool
}

func (s *cutStore) Write(ctx context.Context, mutations []store.Mutation) []error {
	if !s.cut.Load() {
		return s.Store.Write(ctx, mutations)
	}
	errs := make([]error, len(mutations))
	for i := range errs {
		errs[i] = errStore
	}
	return errs
}

func (s *cutStore) Lock(ctx context.Context) (store.Lock, error) {
	if s.cut.Load() {
		return nil, errStore
	}
	return s.Store.Lock(ctx)
}

// aMoment separates stamps of two instances, which fake time would tie.
func aMoment() { time.Sleep(5 * time.Millisecond) }

func TestErasureBeatsStoredQueuedAndInFlightAnswersOfAnotherInstance(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		link := &cutStore{Store: open()}
		b := newBranch(t, link, patient)
		b.visit("stored", "bystander")
		b.flush()

		link.cut.Store(true)
		b.visit("queued", "queued bystander")
		var started, ended sync.WaitGroup
		release := make(chan struct{})
		for _, call := range b.calls("in flight", func() error {
			started.Done()
			<-release
			return nil
		}) {
			started.Add(1)
			ended.Go(func() { call() })
		}
		started.Wait()
		aMoment()

		// The operator wraps none of the tables.
		op, erased := operator(t, open()), []string{"stored", "queued", "in flight"}
		for _, user := range erased {
			testrig.Check(t, op.EraseUser(t.Context(), user))
		}
		aMoment()
		close(release)
		ended.Wait()
		link.cut.Store(false)

		// First while they may still be queued, and then from the store.
		for _, b := range []*branch{b, newBranch(t, open(), patient)} {
			for _, user := range erased {
				b.wantServed(user, nil)
			}
			b.wantServed("bystander", everyKind)
			b.wantServed("queued bystander", everyKind)
			b.flush()
		}

		b.visit("stored")
		b.flush()
		b.wantServed("stored", everyKind) // an erasure is not a ban
	})
}

func TestErasureBeforeTheTableExistsBeatsItsQueuedWrites(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		link := &cutStore{Store: open()}
		link.cut.Store(true)
		b := newBranch(t, link, patient)
		b.visit("ann", "bob")
		aMoment()
		eraser, _ := testrig.NewCache(t, open(), patient)
		testrig.Check(t, eraser.EraseUser(t.Context(), "ann"))
		equal(t, "methods in the store", len(testrig.Must(eraser.Status(t.Context()))), 0)

		link.cut.Store(false)
		testrig.Check(t, b.cache.Init(t.Context()))
		b.flush()
		for _, b := range []*branch{b, newBranch(t, open(), patient)} {
			b.wantServed("ann", nil)
			b.wantServed("bob", everyKind)
		}
	})
}

var (
	firstSecret  = []byte("the first secret of the bank")
	secondSecret = []byte("the second secret of the bank")
)

func TestErasureBeatsANewTableWhoseSecretItDidNotKnow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		link := &cutStore{Store: mem.Open()}
		link.cut.Store(true)
		b := newBranch(t, link, middleware.Options{Secret: secondSecret})
		b.visit("ann")
		aMoment()
		eraser, _ := testrig.NewCache(t, mem.Open(), middleware.Options{Secret: firstSecret})
		testrig.Check(t, eraser.EraseUser(t.Context(), "ann"))
		link.cut.Store(false)
		wantError(t, b.cache.Flush(t.Context()), "erased")
		b.wantServed("ann", nil)
	})
}

func TestErasureNeedsEverySecretThatATableWasWrittenWith(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		var eras []*branch
		for _, secret := range [][]byte{nil, firstSecret, secondSecret} {
			opts := patient
			opts.Secret = secret
			b := newBranch(t, open(), opts)
			b.wantServed("ann", nil) // another secret finds nothing
			b.visit("ann")
			b.flush()
			eras = append(eras, b)
		}
		aMoment()
		err := eras[2].cache.EraseUser(t.Context(), "ann")
		wantError(t, err, "profile", "cards", "history", "secret", "not given")
		eras[0].wantServed("ann", nil)
		eras[1].wantServed("ann", everyKind)
		eras[2].wantServed("ann", nil)

		op, _ := testrig.NewCache(t, open(), middleware.Options{Secret: secondSecret, OldSecrets: [][]byte{firstSecret}})
		testrig.Check(t, op.EraseUser(t.Context(), "ann"))
		eras[1].wantServed("ann", nil)
	})
}

func TestAnOldSecretIsNotNeededOnceItsAnswersHaveExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := memstore.New()
		old := newBranch(t, mem.Open(), middleware.Options{Secret: firstSecret})
		old.visit("ann")
		testrig.Check(t, old.cache.Close())
		b := newBranch(t, mem.Open(), middleware.Options{Secret: secondSecret, PollInterval: time.Hour})
		testrig.Check(t, b.cache.Init(t.Context()))
		time.Sleep(30 * 24 * time.Hour)
		wantError(t, b.cache.EraseUser(t.Context(), "ann"), "secret")

		// The instance has now run for longer than its first registration lasted.
		time.Sleep(10 * 24 * time.Hour)
		b.visit("ann")
		b.flush()
		aMoment()
		op, _ := testrig.NewCache(t, mem.Open(), middleware.Options{Secret: secondSecret})
		testrig.Check(t, op.EraseUser(t.Context(), "ann"))
		b.wantServed("ann", nil)
	})
}

// With a secret, no guess at an erased user's id can be confirmed from the store.
func TestErasureLeavesNoUnkeyedHashInAStoreThatUsesASecret(t *testing.T) {
	for name, opts := range map[string]middleware.Options{
		"by the service":              {Secret: firstSecret},
		"by an operator":              {OldSecrets: [][]byte{firstSecret}},
		"by one who forgot to add it": {},
	} {
		t.Run(name, func(t *testing.T) {
			mem := memstore.New()
			testrig.Check(t, newBranch(t, mem.Open(), middleware.Options{Secret: firstSecret}).cache.Init(t.Context()))
			eraser, _ := testrig.NewCache(t, mem.Open(), opts)
			_ = eraser.EraseUser(t.Context(), "ann")
			log := testrig.Must(mem.Scan(t.Context(), store.Catalog, []byte("erasures"), []store.Range{{}}))
			equal(t, "erasures on record", len(log), 1)
			guess := sha256.Sum256([]byte("\x01Uann"))
			if bytes.Contains(log[0].Cell, []byte(hex.EncodeToString(guess[:16]))) {
				t.Errorf("the record has the plain hash: %s", log[0].Cell)
			}
		})
	}
}

func TestErasureReachesTheLRUTierHereAtOnceAndElsewhereWithinItsTrust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem, opts := memstore.New(), middleware.Options{MemoryBytes: 1 << 20}
		here, there := newBranch(t, mem.Open(), opts), newBranch(t, mem.Open(), opts)
		for _, b := range []*branch{here, there} {
			b.visit("ann")
			b.flush()
		}
		aMoment()
		testrig.Check(t, here.cache.EraseUser(t.Context(), "ann"))
		here.wantServed("ann", nil)
		time.Sleep(3 * time.Second)
		there.wantServed("ann", nil)
	})
}

func TestErasureThatTheStoreRefusesFailsAndCanBeRepeated(t *testing.T) {
	eachTier(t, func(t *testing.T, mem *memstore.Store, opts middleware.Options) {
		b, other := newBranch(t, mem.Open(), opts), newBranch(t, mem.Open(), middleware.Options{})
		b.visit("ann")
		b.flush()
		aMoment()
		mem.Fail(errStore, memstore.Write)
		wantError(t, b.cache.EraseUser(t.Context(), "ann"), errStore.Error())
		b.wantServed("ann", nil)
		other.wantServed("ann", everyKind) // the deletes stay queued, and may land as soon as the store heals
		mem.Heal()
		testrig.Check(t, b.cache.EraseUser(t.Context(), "ann"))
		other.wantServed("ann", nil)

		wantError(t, b.cache.EraseUser(t.Context(), ""), "empty")
		testrig.Check(t, b.cache.Close())
		wantError(t, b.cache.EraseUser(t.Context(), "ann"), "closed")
	})
}

func TestForgetRemovesOneKeyOfOneUserOnEveryInstance(t *testing.T) {
	everyStore(t, func(t *testing.T, open func() store.Store) {
		link := &cutStore{Store: open()}
		here, there := newBranch(t, open(), patient), newBranch(t, link, patient)
		testrig.Check(t, there.cache.Init(t.Context()))
		here.visit("ann", "bob")
		here.flush()
		link.cut.Store(true)
		there.visit("ann")
		aMoment()

		ann := asUser(t.Context(), "ann")
		testrig.Check(t, here.profile.Forget(ann, "me"))
		here.wantServed("ann", everyKind[1:])
		testrig.Check(t, here.cards.Forget(ann, cardIDs...))
		testrig.Check(t, here.history.Forget(ann, "main"))
		link.cut.Store(false)
		there.flush()
		there.wantServed("ann", nil)
		there.wantServed("bob", everyKind)
		wantError(t, here.profile.Forget(t.Context(), "me"), "no user")
	})
}

// onDisk reports whether text is in any file of an embedded store.
func onDisk(t *testing.T, path, text string) bool {
	t.Helper()
	for _, name := range testrig.Must(filepath.Glob(path + "*")) {
		if data, _ := os.ReadFile(name); bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	return false
}

func TestErasedBytesLeaveTheEmbeddedStoresFiles(t *testing.T) {
	for _, by := range []string{"the service", "a command that then exits"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			path := teststore.SQLite(t)
			b := newBranch(t, teststore.Open(t, path), patient)
			// Answers that were replaced, and one that spans pages, must go too.
			for i := range 3 {
				b.visit("ann", "bob")
				_, _, err := b.profile.Do(asUser(t.Context(), "ann"), "large", func(context.Context, string) (string, error) {
					return strings.Repeat(fmt.Sprint(private("ann"), i), 5000), nil
				})
				testrig.Check(t, err)
				b.flush()
			}
			equal(t, "on disk before", onDisk(t, path, private("ann")), true)

			if by == "the service" {
				testrig.Check(t, b.cache.EraseUser(t.Context(), "ann"))
				awaitPoll(t, "the bytes left", func() bool { return !onDisk(t, path, private("ann")) })
			} else {
				op := operator(t, teststore.Open(t, path))
				testrig.Check(t, op.EraseUser(t.Context(), "ann"))
				testrig.Check(t, op.Close())
				equal(t, "on disk after", onDisk(t, path, private("ann")), false)
			}
			equal(t, "another user on disk", onDisk(t, path, private("bob")), true)
		})
	}
}
