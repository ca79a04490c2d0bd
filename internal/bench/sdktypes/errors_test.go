package sdktypes

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lastgood/lastgood/internal/testing/testrig"
	"github.com/lastgood/lastgood/middleware"
)

func errorOf[T any](call func(context.Context, string) (T, error)) func(context.Context, string) error {
	return func(ctx context.Context, url string) error {
		_, err := call(ctx, url)
		return err
	}
}

func classifies(t *testing.T, err error, want middleware.Outcome) {
	t.Helper()
	for _, err := range []error{err, fmt.Errorf("wrapped: %w", err)} {
		if got := middleware.Classify(err); got != want {
			t.Errorf("%T (%v) is %v, want %v", err, err, got, want)
		}
	}
}

func TestHTTPErrorsAreClassified(t *testing.T) {
	for name, sdk := range map[string]struct {
		call func(context.Context, string) error
		body string // with the status in it
	}{
		"github":     {errorOf(getRepository), `{"message":"no","status":"%d"}`},
		"stripe":     {errorOf(getCustomer), `{"error":{"type":"invalid_request_error","message":"%d"}}`},
		"s3":         {errorOf(listObjects), `<Error><Code>No</Code><Message>%d</Message></Error>`},
		"kubernetes": {errorOf(getPod), `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d}`},
	} {
		t.Run(name, func(t *testing.T) {
			for code, want := range map[int]middleware.Outcome{
				400: middleware.OutcomeRejected, 401: middleware.OutcomeRejected, 403: middleware.OutcomeGone, 404: middleware.OutcomeGone,
				429: middleware.OutcomeThrottled, 503: middleware.OutcomeOutage,
			} {
				classifies(t, sdk.call(t.Context(), serve(t, code, fmt.Sprintf(sdk.body, code))), want)
			}
			closed := httptest.NewServer(http.NotFoundHandler())
			closed.Close()
			classifies(t, sdk.call(t.Context(), closed.URL), middleware.OutcomeOutage)
		})
	}
}

func TestGitHubsRateLimitsAreNotTakenForForbidden(t *testing.T) {
	const secondary = `{"message":"slow down","documentation_url":"https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits"}`
	for _, url := range []string{
		serve(t, 403, `{"message":"API rate limit exceeded"}`, "X-RateLimit-Remaining", "0"),
		serve(t, 403, secondary, "Retry-After", "30"),
		serve(t, 403, secondary),
	} {
		classifies(t, errorOf(getRepository)(t.Context(), url), middleware.OutcomeThrottled)
	}
}

func TestGRPCErrorsAreClassified(t *testing.T) {
	for code, want := range map[codes.Code]middleware.Outcome{
		codes.PermissionDenied: middleware.OutcomeGone, codes.NotFound: middleware.OutcomeGone, codes.InvalidArgument: middleware.OutcomeRejected,
		codes.ResourceExhausted: middleware.OutcomeThrottled, codes.Unavailable: middleware.OutcomeOutage,
	} {
		listener := testrig.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(code, "no") }))
		go server.Serve(listener) //nolint:errcheck // the call below fails if this does
		t.Cleanup(server.Stop)
		conn := testrig.Must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
		t.Cleanup(func() { _ = conn.Close() })
		classifies(t, conn.Invoke(t.Context(), "/bank.Accounts/Get", &emptypb.Empty{}, &emptypb.Empty{}), want)
	}
}
