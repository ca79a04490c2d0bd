package classify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

// These have the shapes of the SDKs' errors.
type (
	kitError int
	awsError struct {
		response *http.Response
		cause    error
	}
	awsAPIError string
	pgError     string
	grpcError   struct{ status *rpcStatus }
	rpcStatus   struct{ code rpcNumber }
	rpcNumber   uint32
	kubeError   struct{ code int32 }
	kubeStatus  struct{ Code int32 }
	stripeError struct {
		text
		HTTPStatusCode int
	}
	fieldError struct {
		text
		StatusCode uint16
	}
	githubError struct {
		text
		Response *http.Response
	}
	AbuseRateLimitError struct {
		text
		Response *http.Response
	}
	oddError struct {
		text
		StatusCode string
		Response   any
	}
	searchError struct { // Elasticsearch
		text
		Status int
	}
	NotFoundError struct{ text } // ent
	loopError     struct{ text }
	listError     []error
	text          struct{}
)

func (text) Error() string                  { return "failed" }
func (kitError) Error() string              { return "kit" }
func (e kitError) StatusCode() int          { return int(e) }
func (*awsError) Error() string             { return "aws" }
func (e *awsError) HTTPStatusCode() int     { return e.response.StatusCode }
func (e *awsError) Unwrap() error           { return e.cause }
func (awsAPIError) Error() string           { return "aws" }
func (e awsAPIError) ErrorCode() string     { return string(e) }
func (pgError) Error() string               { return "pg" }
func (e pgError) SQLState() string          { return string(e) }
func (*grpcError) Error() string            { return "rpc" }
func (e *grpcError) GRPCStatus() *rpcStatus { return e.status }
func (s *rpcStatus) Code() rpcNumber        { return s.code }
func (*kubeError) Error() string            { return "kube" }
func (e *kubeError) Status() kubeStatus     { return kubeStatus{e.code} }
func (oddError) Status(int) string          { return "" }
func (e *loopError) Unwrap() []error        { return []error{e, e} }
func (listError) Error() string             { return "list" }
func (e listError) Unwrap() []error         { return e }

func TestError(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "s")
	_, noSocket := new(net.Dialer).DialContext(t.Context(), "unix", missing)
	_, noFile := os.Stat(missing)
	rpc := func(c rpcNumber) error { return &grpcError{&rpcStatus{c}} }
	aws := func(code int, cause error) error { return &awsError{&http.Response{StatusCode: code}, cause} }
	spent := http.Header{"X-Ratelimit-Remaining": {"0"}}

	for want, cases := range map[Outcome]map[string]error{
		Outage: {
			"missing socket":            noSocket,
			"unknown host":              &net.DNSError{IsNotFound: true},
			"deadline":                  context.DeadlineExceeded,
			"request without an answer": &url.Error{Err: io.EOF},
			"missing certificate":       &url.Error{Err: noFile},
			"500":                       kitError(500),
			"520":                       fieldError{StatusCode: 520},
			"408":                       &stripeError{HTTPStatusCode: 408},
			"200 with a cut body":       aws(200, io.ErrUnexpectedEOF),
			"status over a dead link":   aws(404, noSocket),
			"outer status decides":      aws(503, noFile),
			"gRPC Canceled":             rpc(1),
			"gRPC Unavailable":          rpc(14),
			"database shutting down":    pgError("57P01"),
			"serialization failure":     pgError("40001"),
			"lock not available":        pgError("55P03"),
			"type over text":            fmt.Errorf("access denied: %w", noSocket),
			"type over a second cause":  fmt.Errorf("%w: %w", errors.New("no such user"), noSocket),
			"joined with unknown":       errors.Join(text{}, kitError(503)),
		},
		Throttled: {
			"429":                    &kubeError{429},
			"403 with no quota":      &githubError{Response: &http.Response{StatusCode: 403, Header: spent}},
			"403 made by the client": &AbuseRateLimitError{Response: &http.Response{StatusCode: 403}},
			"AWS 400":                aws(400, awsAPIError("ThrottlingException")),
			"gRPC ResourceExhausted": rpc(8),
		},
		Gone: {
			"no rows":                 sql.ErrNoRows,
			"403":                     &githubError{Response: &http.Response{StatusCode: 403}},
			"404":                     &kubeError{404},
			"status field":            &searchError{Status: 404},
			"generated type":          &NotFoundError{},
			"404 with a cut body":     aws(404, io.ErrUnexpectedEOF),
			"404 from a transport":    &url.Error{Err: kitError(404)},
			"timeout, then 404":       listError{context.DeadlineExceeded, kitError(404)},
			"timeout, then text":      listError{context.DeadlineExceeded, errors.New("access denied")},
			"a mark, then 403":        listError{&Mark{Err: text{}, Outcome: Outage}, kitError(403)},
			"sentinel in other words": fmt.Errorf("rate limited plan: %w", errors.New("record not found")),
			"AWS 400":                 aws(400, awsAPIError("ResourceNotFoundException")),
			"gRPC PermissionDenied":   rpc(7),
			"insufficient privilege":  pgError("42501"),
		},
		Rejected: {
			"400":                  aws(400, awsAPIError("ValidationException")),
			"401":                  stripeError{HTTPStatusCode: 401},
			"302":                  kitError(302),
			"gRPC InvalidArgument": rpc(3),
			"database login":       pgError("28P01"),
			"AWS key unknown":      aws(403, awsAPIError("InvalidAccessKeyId")),
			"syntax error":         pgError("42601"),
		},
		Unknown: {
			"plain":              errors.New("boom"),
			"missing file":       noFile,
			"fs.ErrNotExist":     fs.ErrNotExist,
			"unreadable file":    &fs.PathError{Op: "read", Path: "x", Err: fs.ErrPermission},
			"SMTP":               &textproto.Error{Code: 451},
			"cancelled":          context.Canceled,
			"status 200":         kitError(200),
			"business code":      &searchError{Status: 477},
			"status 0":           &stripeError{},
			"gRPC OK":            rpc(0),
			"no response":        &githubError{},
			"half-filled":        &awsError{},
			"nil with methods":   (*awsError)(nil),
			"nil with fields":    (*githubError)(nil),
			"nil gRPC status":    &grpcError{},
			"look-alike members": oddError{StatusCode: "404"},
			"wraps itself":       &loopError{},
		},
	} {
		for name, err := range cases {
			if got := Error(err); got != want {
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
			if got := Error(fmt.Errorf("call: %w", err)); got != want {
				t.Errorf("%s, wrapped: got %v, want %v", name, got, want)
			}
		}
	}
	if got := Error(nil); got != Good {
		t.Errorf("nil: got %v, want good", got)
	}
}

func TestKind(t *testing.T) {
	for err, want := range map[error]string{
		&url.Error{Err: context.DeadlineExceeded}: KindTimeout,
		&net.OpError{Err: io.EOF}:                 KindNetwork,
		kitError(503):                             KindServer,
		text{}:                                    KindUnknown,
	} {
		if got := Kind(err); got != want {
			t.Errorf("Kind(%T) = %q, want %q", err, got, want)
		}
	}
}

func TestStatus(t *testing.T) {
	for want, codes := range map[Outcome][]int{
		Unknown:   {-1, 0, 99, 600},
		Good:      {200, 204, 206},
		Outage:    {408, 500, 501, 502, 503, 504, 599},
		Throttled: {429},
		Gone:      {403, 404, 410, 451},
		Rejected:  {101, 302, 304, 400, 401, 409},
	} {
		for _, code := range codes {
			if got := Status(code, nil); got != want {
				t.Errorf("Status(%d) = %v, want %v", code, got, want)
			}
		}
	}
	if got := Status(403, http.Header{"Retry-After": {"60"}}); got != Throttled {
		t.Errorf("403 with Retry-After: got %v", got)
	}
	if got := Status(403, http.Header{"X-Ratelimit-Remaining": {"12"}}); got != Gone {
		t.Errorf("403 with quota left: got %v", got)
	}
}
