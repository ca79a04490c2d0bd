package httpclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// errTimeout is the error of a request that outlasted the call's timeout.
var errTimeout error = timeoutError{}

type timeoutError struct{}

func (timeoutError) Error() string {
	return "httpclient: the backend did not answer within the timeout"
}
func (timeoutError) Timeout() bool   { return true }
func (timeoutError) Temporary() bool { return true }
func (timeoutError) Unwrap() error   { return context.DeadlineExceeded }

// exchange is one request to the backend and its response. The timeout is a
// timer rather than a deadline on the context, so that it can be lifted for a
// body that the caller goes on reading.
type exchange struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer // nil once lifted
	deadline time.Time

	resp   *http.Response
	ahead  readAhead
	memory memoryBody
}

// send makes the request. If it succeeds, end the exchange with readAhead,
// leaveLive or abort.
func (x *exchange) send(ctx context.Context, next http.RoundTripper, req *http.Request, body []byte, timeout time.Duration) error {
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	if timeout > 0 {
		x.deadline = time.Now().Add(timeout)
		x.timer = time.AfterFunc(timeout, x.expire)
	}
	out := req.WithContext(x.ctx)
	if body != nil {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
	resp, err := next.RoundTrip(out) //nolint:bodyclose // the exchange owns it
	if err == nil && resp == nil {
		err = errors.New("httpclient: the inner transport returned neither a response nor an error")
	}
	if err != nil {
		return x.abort(err)
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	x.resp = resp
	return nil
}

// expire is the timeout.
func (x *exchange) expire() {
	if !x.ahead.interrupt() {
		x.cancel(errTimeout)
	}
}

// lift stops the timeout, and reports false if it has struck already.
func (x *exchange) lift() bool {
	timer := x.timer
	x.timer = nil
	return timer == nil || timer.Stop()
}

// abort ends the exchange with no response, and returns the error to report.
func (x *exchange) abort(err error) error {
	if x.lift(); errors.Is(context.Cause(x.ctx), errTimeout) {
		err = errTimeout // transports word a cancellation in many ways
	}
	x.cancel(nil)
	if x.resp != nil {
		_ = x.resp.Body.Close()
		x.resp = nil
	}
	return err
}

// leaveLive lets the caller read the body from r, with no timeout of ours.
func (x *exchange) leaveLive(r io.Reader) {
	x.lift()
	// An upgraded connection no longer depends on the context, and must stay writable.
	if r == http.NoBody || x.resp.StatusCode == http.StatusSwitchingProtocols {
		x.cancel(nil)
		return
	}
	x.resp.Body = &liveBody{r: r, closer: x.resp.Body, release: x.cancel}
}

// readAhead returns the whole body if it can be read within the caps. Whatever
// the error, the response's Body then gives what the backend's would have.
func (x *exchange) readAhead(maxBytes int, maxTime time.Duration) ([]byte, error) {
	r := &x.ahead
	r.body, r.length, r.maxBytes, r.maxTime, r.deadline = x.resp.Body, x.resp.ContentLength, maxBytes, maxTime, x.deadline
	if r.length > int64(maxBytes) {
		x.leaveLive(r.body)
		return nil, errTooLarge
	}
	var err error
	if r.length >= 0 {
		r.buf = getBuffer(int(r.length) + 1) // room to see the end
		err = r.fill()
	} else {
		r.buf = getBuffer(8 << 10)
		var whole io.Reader
		if whole, err = r.fillOrAbandon(); whole != nil {
			x.leaveLive(whole)
			return nil, err
		}
	}
	if err != nil {
		x.leaveLive(r.replay(0, err))
		return nil, err
	}
	x.lift()
	_ = x.resp.Body.Close()
	x.cancel(nil)
	x.memory.unread, x.memory.pooled = borrow(*r.buf), r.buf
	x.resp.Body = &x.memory
	return *r.buf, nil
}
