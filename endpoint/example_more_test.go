package endpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	kit "github.com/go-kit/kit/endpoint"

	"github.com/lastgood/lastgood/breaker"
	"github.com/lastgood/lastgood/endpoint"
	"github.com/lastgood/lastgood/middleware"
)

func ExampleBreaker() {
	var transfer kit.Endpoint = func(context.Context, any) (any, error) {
		return nil, errors.New("connection refused")
	}
	b, err := breaker.New(&breaker.Options{ConsecutiveFailures: 2})
	if err != nil {
		log.Panic(err)
	}
	transfer = endpoint.Breaker(b)(transfer)

	for range 2 {
		_, err := transfer(context.Background(), nil)
		fmt.Println(err, "-", b.State())
	}
	// Output:
	// connection refused - closed
	// connection refused - open
}

func ExampleMiddleware_classify() {
	type OfferResponse struct{ Title string }
	options := &middleware.MethodOptions{
		Classify: func(value any, err error) middleware.Outcome {
			if err == nil && value.(OfferResponse).Title == "" {
				return middleware.OutcomeOutage
			}
			return middleware.OutcomeUnknown
		},
	}
	fmt.Println(options.Classify(OfferResponse{}, nil))
	// Output: outage
}
