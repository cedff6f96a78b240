// Package etcd probes and reconfigures one etcd member through a dial function.
//
// It speaks etcd's gRPC API directly. The stock client hides why a connection failed and
// retries behind the caller's back, and rke needs the cause, at once.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
)

// Dial makes a connection from a host.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Client talks to one member. It is safe for concurrent use.
type Client struct {
	dial    Dial
	address string
	tls     *tls.Config // nil for plain HTTP

	lifetime context.Context
	end      context.CancelFunc

	mu     sync.Mutex
	shared *link
}

// Open prepares a client and connects only on first use. A nil dial connects from this machine.
func Open(dial Dial, clientURL string, config *tls.Config) (*Client, error) {
	u, err := url.Parse(clientURL)
	if err != nil || u.Hostname() == "" || u.Port() == "" || (u.Scheme != "https" && u.Scheme != "http") {
		return nil, fmt.Errorf("%q is not an etcd URL such as https://10.0.0.1:2379", clientURL)
	}
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	c := &Client{dial: dial, address: u.Host}
	if u.Scheme == "https" {
		if config == nil {
			return nil, fmt.Errorf("etcd at %s needs certificates", clientURL)
		}
		c.tls = config.Clone()
		c.tls.ServerName = u.Hostname()
		c.tls.NextProtos = []string{"h2"}
	}
	c.lifetime, c.end = context.WithCancel(context.Background())
	return c, nil
}

// Close ends every call in progress.
func (c *Client) Close() error {
	c.end()
	return nil
}

// sharedLink returns the connection for short calls, and whether it has been used before.
func (c *Client) sharedLink(ctx context.Context) (l *link, reused bool, err error) {
	c.mu.Lock()
	l = c.shared
	c.mu.Unlock()
	if l != nil && l.failure() == nil {
		return l, true, nil
	}
	// Connecting outside the lock keeps one caller's slow dial from outlasting another's deadline.
	if l, err = c.connect(ctx); err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared != nil {
		if c.shared.failure() == nil {
			l.close()
			return c.shared, false, nil
		}
		c.shared.close()
	}
	c.shared = l
	return l, false, nil
}

// alone runs a long call on a connection of its own, so that it and Status cannot disturb each other.
func (c *Client) alone(ctx context.Context, doing string, call func(*link) error) error {
	l, err := c.connect(ctx)
	if err != nil {
		return c.failed(doing, err)
	}
	defer l.close()
	err = l.explain(call(l))
	if err != nil && ctx.Err() != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = context.Cause(ctx)
	}
	return c.failed(doing, err)
}

func (c *Client) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s through etcd at %s: %w", doing, c.address, err)
}
