// Package etcd probes and reconfigures one etcd member through a dial function.
//
// It uses clientv3's APIs over a gRPC connection of its own. The one that clientv3.New makes hides why it
// failed and retries behind the caller's back, and rke needs the cause, at once.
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
	shared *connection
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

// sharedConnection returns the connection for short calls, and whether it has been used before.
func (c *Client) sharedConnection(ctx context.Context) (conn *connection, reused bool, err error) {
	c.mu.Lock()
	conn = c.shared
	c.mu.Unlock()
	if conn != nil && conn.failure() == nil {
		return conn, true, nil
	}
	// Connecting outside the lock keeps one caller's slow dial from exceeding another's deadline.
	if conn, err = c.connect(ctx); err != nil {
		return nil, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared != nil {
		if c.shared.failure() == nil {
			conn.close()
			return c.shared, false, nil
		}
		c.shared.close()
	}
	c.shared = conn
	return conn, false, nil
}

// withOwnConnection runs a long call on a connection of its own, so that it and Status cannot disturb each other.
func (c *Client) withOwnConnection(ctx context.Context, doing string, call func(*connection) error) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return c.wrapError(doing, err)
	}
	defer conn.close()
	err = call(conn)
	if err != nil && ctx.Err() != nil && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = context.Cause(ctx)
	}
	return c.wrapError(doing, err)
}

func (c *Client) wrapError(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s through etcd at %s: %w", doing, c.address, err)
}
