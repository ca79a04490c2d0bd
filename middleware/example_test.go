package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

// openCache returns a cache in a temporary folder, and the func that removes it.
func openCache() (*middleware.Cache, func()) {
	dir := testrig.Must(os.MkdirTemp("", "lastgood"))
	cache := testrig.Must(middleware.New(testrig.Must(sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)), nil))
	return cache, func() {
		if err := errors.Join(cache.Close(), os.RemoveAll(dir)); err != nil {
			log.Print(err)
		}
	}
}

// bank is a backend that can be switched off.
type bank struct{ down bool }

func (b *bank) err() error {
	if b.down {
		return errors.New("connection refused")
	}
	return nil
}

func (b *bank) GetAccount(_ context.Context, id string) (Account, error) {
	return Account{ID: id, Balance: 1200}, b.err()
}

func (b *bank) History(_ context.Context, _ string, from, to time.Time) ([]Operation, error) {
	return every(day, from, to), b.err()
}

func (b *bank) Quotes(_ context.Context, symbols []string) (map[string]int, error) {
	quotes := map[string]int{}
	for _, symbol := range symbols {
		quotes[symbol] = 10 * len(symbol)
	}
	return quotes, b.err()
}

func userFromContext(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

func Example() {
	cache, remove := openCache()
	defer remove()
	ctx, backend := asUser(context.Background(), "user-1"), &bank{}

	accounts, err := middleware.NewMethod[string, Account](cache, "get_account", middleware.PerUser(userFromContext), nil)
	if err != nil {
		panic(err)
	}
	for _, backend.down = range []bool{false, true} {
		account, res, err := accounts.Do(ctx, "savings", backend.GetAccount)
		fmt.Println(account.Balance, res.Origin, err)
	}
	// Output:
	// 1200 backend <nil>
	// 1200 fallback <nil>
}

func ExampleTrack() {
	cache, remove := openCache()
	defer remove()
	ctx, backend := context.Background(), &bank{}
	accounts := testrig.Must(middleware.NewMethod[string, Account](cache, "get_account", middleware.Shared(), nil))
	getAccount := accounts.Wrap(backend.GetAccount)
	testrig.Must(getAccount(ctx, "savings"))
	backend.down = true

	ctx, tracker := middleware.Track(ctx)
	account, err := getAccount(ctx, "savings")
	if err == nil && tracker.FellBack() {
		fmt.Println(account.Balance, "as of", tracker.Age().Truncate(time.Hour), "ago")
	}
	// Output: 1200 as of 0s ago
}

func ExampleInterval() {
	cache, remove := openCache()
	defer remove()
	ctx, backend := asUser(context.Background(), "user-1"), &bank{}
	jan := func(day int) time.Time { return time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC) }

	history, err := middleware.NewInterval[string](cache, "history", middleware.PerUser(userFromContext), Operation.Time, nil)
	if err != nil {
		panic(err)
	}
	list := history.Wrap(backend.History)
	testrig.Must(list(ctx, "savings", jan(1), jan(10)))
	testrig.Must(list(ctx, "savings", jan(10), jan(20)))
	backend.down = true

	operations, res, err := history.Do(ctx, "savings", jan(8), jan(12), backend.History)
	fmt.Println(len(operations), res.Origin, res.Through.Format(time.DateOnly), err)
	// Output: 4 fallback 2026-01-12 <nil>
}

func ExampleBatch() {
	cache, remove := openCache()
	defer remove()
	ctx, backend := context.Background(), &bank{}

	quotes, err := middleware.NewBatch[string, int](cache, "quotes", middleware.Shared(), nil)
	if err != nil {
		panic(err)
	}
	testrig.Must(quotes.Wrap(backend.Quotes)(ctx, []string{"gold", "tin"}))
	backend.down = true

	found, _, err := quotes.Do(ctx, []string{"tin", "zinc"}, backend.Quotes)
	if missing, ok := errors.AsType[*middleware.MissingError[string]](err); ok {
		fmt.Println("have", found, "but not", missing.IDs)
	}
	// Output: have map[tin:30] but not [zinc]
}

func ExampleWarm() {
	cache, remove := openCache()
	defer remove()
	ctx, backend := context.Background(), &bank{}
	accounts := testrig.Must(middleware.NewMethod[string, Account](cache, "get_account", middleware.PerUser(userFromContext), nil))
	getAccount := accounts.Wrap(backend.GetAccount)
	users := slices.Values([]string{"user-1", "user-2", "user-3"})

	report, err := middleware.Warm(ctx, cache, users, func(ctx context.Context, user string) error {
		_, err := getAccount(asUser(ctx, user), "savings")
		return err
	}, &middleware.WarmOptions{Rate: 200, SkipFresherThan: 24 * time.Hour})
	fmt.Println(report.Saved, "saved,", report.Failed, "failed,", err)
	// Output: 3 saved, 0 failed, <nil>
}
