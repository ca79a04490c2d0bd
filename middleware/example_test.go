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

	"github.com/lastgood/lastgood/middleware"
	"github.com/lastgood/lastgood/store/sqlite"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	type userKey struct{}
	userFromContext := func(ctx context.Context) string {
		user, _ := ctx.Value(userKey{}).(string)
		return user
	}
	type Account struct{ Balance int64 }
	accounts, err := middleware.NewMethod[string, Account](cache, "get_account", middleware.PerUser(userFromContext), nil)
	if err != nil {
		log.Panic(err)
	}

	ctx := context.WithValue(context.Background(), userKey{}, "user-1")
	for _, failure := range []error{nil, errors.New("connection refused")} {
		backend := func(context.Context, string) (Account, error) { return Account{1200}, failure }
		account, res, err := accounts.Do(ctx, "savings", backend)
		fmt.Println(account.Balance, res.Origin, err)
	}
	// Output:
	// 1200 backend <nil>
	// 1200 fallback <nil>
}

func ExampleTrack() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	balances, err := middleware.NewMethod[string, int](cache, "get_balance", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	var failure error
	getBalance := balances.Wrap(func(context.Context, string) (int, error) { return 1200, failure })
	ctx := context.Background()
	_, _ = getBalance(ctx, "savings")
	failure = errors.New("connection refused")

	ctx, tracker := middleware.Track(ctx)
	balance, err := getBalance(ctx, "savings")
	if err == nil && tracker.FellBack() {
		fmt.Println(balance, "as of", tracker.Age().Truncate(time.Hour), "ago")
	}

	_, err = getBalance(middleware.WithMaxAge(ctx, 0), "savings")
	fmt.Println("fresh or fail:", err)
	// Output:
	// 1200 as of 0s ago
	// fresh or fail: connection refused
}

func ExampleInterval() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	type Payment struct{ At time.Time }
	owner := func(customer string) string { return customer }
	when := func(p Payment) time.Time { return p.At }
	history, err := middleware.NewInterval[string](cache, "history", middleware.PerUserKey(owner), when, nil)
	if err != nil {
		log.Panic(err)
	}
	var failure error
	listPayments := func(_ context.Context, _ string, from, to time.Time) (payments []Payment, err error) {
		for at := from; at.Before(to); at = at.AddDate(0, 0, 1) {
			payments = append(payments, Payment{at})
		}
		return payments, failure
	}
	ctx := context.Background()
	jan := func(day int) time.Time { return time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC) }
	_, _, _ = history.Do(ctx, "user-1", jan(1), jan(10), listPayments)
	_, _, _ = history.Do(ctx, "user-1", jan(10), jan(20), listPayments)
	failure = errors.New("connection refused")

	payments, res, err := history.Do(ctx, "user-1", jan(8), jan(12), listPayments)
	fmt.Println(len(payments), res.Origin, res.Through.Format(time.DateOnly), err)
	// Output: 4 fallback 2026-01-12 <nil>
}

func ExampleBatch() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	quotes, err := middleware.NewBatch[string, int](cache, "quotes", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	var failure error
	getQuotes := func(context.Context, []string) (map[string]int, error) {
		return map[string]int{"gold": 40, "tin": 30}, failure
	}
	ctx := context.Background()
	_, _, _ = quotes.Do(ctx, []string{"gold", "tin"}, getQuotes)
	failure = errors.New("connection refused")

	found, _, err := quotes.Do(ctx, []string{"tin", "zinc"}, getQuotes)
	if missing, ok := errors.AsType[*middleware.MissingError[string]](err); ok {
		fmt.Println("have", found, "but not", missing.IDs)
	}
	// Output: have map[tin:30] but not [zinc]
}

func ExampleWarm() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	type userKey struct{}
	userFromContext := func(ctx context.Context) string {
		user, _ := ctx.Value(userKey{}).(string)
		return user
	}
	asUser := func(ctx context.Context, user string) context.Context { return context.WithValue(ctx, userKey{}, user) }
	accounts, err := middleware.NewMethod[string, int](cache, "get_account", middleware.PerUser(userFromContext), nil)
	if err != nil {
		log.Panic(err)
	}
	getAccount := accounts.Wrap(func(context.Context, string) (int, error) { return 1200, nil })
	ctx, users := context.Background(), slices.Values([]string{"user-1", "user-2", "user-3"})

	report, err := middleware.Warm(ctx, cache, users, func(ctx context.Context, user string) error {
		_, err := getAccount(asUser(ctx, user), "savings")
		return err
	}, &middleware.WarmOptions{Rate: 200, SkipFresherThan: 24 * time.Hour})
	fmt.Println(report.Saved, "saved,", report.Failed, "failed,", err)
	// Output: 3 saved, 0 failed, <nil>
}

func ExampleAdapter() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	db, err := sqlite.Open(filepath.Join(dir, "lastgood.db"), nil)
	if err != nil {
		log.Panic(err)
	}
	cache, err := middleware.New(db, nil)
	if err != nil {
		log.Panic(err)
	}
	defer cache.Close()

	method, err := middleware.NewMethod[struct{}, string](cache, "lookup", middleware.Shared(), nil)
	if err != nil {
		log.Panic(err)
	}
	adapter := middleware.NewAdapter(method)
	for _, answer := range []middleware.Answer[string]{
		{Value: "192.0.2.7"},
		{Err: errors.New("SERVFAIL"), Outcome: middleware.OutcomeOutage},
	} {
		fetch := func(context.Context, *middleware.Attempt[string]) middleware.Answer[string] { return answer }
		request := &middleware.Request[struct{}]{Resource: []byte("bank.example")}
		address, res, err := adapter.Do(context.Background(), request, middleware.FetchFunc[string](fetch))
		fmt.Println(address, res.Origin, err)
	}
	// Output:
	// 192.0.2.7 backend <nil>
	// 192.0.2.7 fallback <nil>
}
