package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/lastgood/lastgood/breaker"
)

func Example() {
	ctx := context.Background()
	getRate := func(context.Context) (float64, error) { return 0, context.DeadlineExceeded }

	b, err := breaker.New(&breaker.Options{
		ConsecutiveFailures: 2,
		OnChange:            func(t breaker.Transition) { fmt.Println(t.From, "->", t.To) },
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		_, err := breaker.Do(ctx, b, getRate)
		fmt.Println(err)
	}
	// Output:
	// context deadline exceeded
	// closed -> open
	// context deadline exceeded
	// breaker: circuit is open (last failure: timeout)
}

func ExampleBreaker_Allow() {
	b, err := breaker.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	errBusy := errors.New("busy")
	send := func() error { return nil }

	permit, err := b.Allow()
	if err != nil {
		return // errors.Is(err, breaker.ErrOpen)
	}
	switch err := send(); {
	case err == nil:
		permit.Success()
	case errors.Is(err, errBusy):
		permit.Ignore()
	default:
		permit.Failure("send")
	}
	fmt.Println(b.State())
	// Output: closed
}
