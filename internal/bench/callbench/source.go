package callbench

import "context"

//go:generate go -C ../../.. run ./cmd/lastgood gen --type source internal/bench/callbench

// source is the backend of the generated wrapper's benchmark.
type source[V any] interface {
	//lastgood:read shared
	Get(ctx context.Context, customer string, number int) (V, error)
}
