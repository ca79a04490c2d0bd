// Package vendorsdk stands for code that the user cannot mark.
package vendorsdk

import (
	"context"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

type CallOption func()

type Client interface {
	Echo(ctx context.Context, in *wrapperspb.StringValue, opts ...CallOption) (*wrapperspb.StringValue, error)
	Count(context.Context, string, string) (int, error)
	sealed()
}
