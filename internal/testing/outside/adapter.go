package outside

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/textproto"

	"github.com/lastgood/lastgood/middleware"
)

// Client is an adapter for a small text protocol, in which a command is one line
// and a reply is a code and a text.
type Client struct {
	address string
	adapter *middleware.Adapter[struct{}, string]
}

// Options configures a [Client].
type Options struct {
	Method *middleware.MethodOptions
}

// NewClient returns a client of the server at address.
func NewClient(cache *middleware.Cache, name string, scope middleware.Scope, address string, opts Options) (*Client, error) {
	method, err := middleware.NewMethod[struct{}, string](cache, name, scope, opts.Method)
	if err != nil {
		return nil, err
	}
	return &Client{address, middleware.NewAdapter(method)}, nil
}

// Get returns a page in a language.
func (c *Client) Get(ctx context.Context, page, language string) (string, middleware.Result, error) {
	request := &middleware.Request[struct{}]{Resource: []byte("page " + page), Variant: []byte("in " + language)}
	fetch := func(ctx context.Context, _ *middleware.Attempt[string]) middleware.Answer[string] {
		text, err := c.send(ctx, fmt.Sprintf("GET %q %q", page, language))
		answer := middleware.Answer[string]{Value: text, Err: err}
		if reply, ok := errors.AsType[*textproto.Error](err); ok {
			answer.Outcome, answer.RetryAfter = middleware.ClassifyStatus(reply.Code, nil)
		}
		return answer
	}
	return c.adapter.Do(ctx, request, middleware.FetchFunc[string](fetch))
}

// Edit changes a page, which outdates it in every language.
func (c *Client) Edit(ctx context.Context, page string) error {
	c.adapter.PassThrough("write")
	_, err := c.send(ctx, fmt.Sprintf("EDIT %q", page))
	return errors.Join(err, c.adapter.Invalidate(ctx, &middleware.Request[struct{}]{Resource: []byte("page " + page)}))
}

func (c *Client) send(ctx context.Context, command string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return "", err
	}
	text := textproto.NewConn(conn)
	defer text.Close() //nolint:errcheck // the reply has been read
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := text.PrintfLine("%s", command); err != nil {
		return "", err
	}
	_, reply, err := text.ReadCodeLine(200)
	return reply, err
}
