package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	dialTimeout      = 5 * time.Second // leaves room to reopen an SSH connection
	handshakeTimeout = 2 * time.Second
)

var (
	errNoAnswer = errors.New("timed out waiting for an answer")
	errLinkLost = errors.New("the connection was lost")
)

// link is gRPC over exactly one connection. A broken link is replaced and never redialled,
// which keeps gRPC's back-off out of every call.
type link struct {
	kv          pb.KVClient
	cluster     pb.ClusterClient
	maintenance pb.MaintenanceClient

	conn   net.Conn
	grpc   *grpc.ClientConn
	detach func() bool
	handed atomic.Bool
	broken atomic.Pointer[error]
}

func (c *Client) connect(ctx context.Context) (*link, error) {
	if c.lifetime.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := c.openConn(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn}
	l.grpc, err = grpc.NewClient("passthrough:///"+c.address,
		grpc.WithContextDialer(l.handOver),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // openConn has done the TLS
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry())
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	l.kv, l.cluster, l.maintenance = pb.NewKVClient(l.grpc), pb.NewClusterClient(l.grpc), pb.NewMaintenanceClient(l.grpc)
	l.detach = context.AfterFunc(c.lifetime, l.shut)
	return l, nil
}

func (c *Client) openConn(ctx context.Context) (net.Conn, error) {
	dialCtx, cancelDial := context.WithTimeout(ctx, dialTimeout)
	defer cancelDial()
	conn, err := c.dial(dialCtx, "tcp", c.address)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	if c.tls == nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secure := tls.Client(conn, c.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, errors.New("the port is open but the TLS handshake timed out: etcd serves no clients until it has started and found a quorum")
		}
		return nil, fmt.Errorf("TLS handshake failed: %w", err)
	}
	return secure, nil
}

func (l *link) handOver(context.Context, string) (net.Conn, error) {
	if l.handed.Swap(true) {
		l.fail(net.ErrClosed)
		return nil, net.ErrClosed
	}
	return watchedConn{l.conn, l}, nil
}

// fail keeps the first cause, since later ones only follow from it.
func (l *link) fail(cause error) { l.broken.CompareAndSwap(nil, &cause) }

func (l *link) failure() error {
	if cause := l.broken.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (l *link) close() {
	l.detach()
	l.shut()
}

func (l *link) shut() {
	l.fail(net.ErrClosed)
	_ = l.conn.Close() // first, or gRPC would wait to say goodbye to a silent peer
	_ = l.grpc.Close()
}

// refusal is an error in etcd's own words.
type refusal string

func (r refusal) Error() string { return string(r) }

// explain turns a gRPC error into its cause.
func (l *link) explain(err error) error {
	answer, fromGRPC := status.FromError(err)
	if err == nil || !fromGRPC {
		return err
	}
	code, cause := answer.Code(), l.failure()
	switch {
	case code == codes.DeadlineExceeded:
		return errNoAnswer
	case cause != nil && (code == codes.Unavailable || code == codes.Canceled):
		// Under TLS 1.3 a refused client certificate shows only after the handshake.
		if alert := new(net.OpError); errors.As(cause, &alert) && alert.Op == "remote error" {
			return fmt.Errorf("etcd refused our TLS certificate: %w", cause)
		}
		return fmt.Errorf("%w: %w", errLinkLost, cause)
	case code == codes.Canceled:
		return context.Canceled
	}
	return refusal(answer.Message())
}

// watchedConn tells its link why it ended.
type watchedConn struct {
	net.Conn
	link *link
}

func (w watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil {
		w.link.fail(err)
	}
	return n, err
}

// Write hides a failure, which the reader then meets too, after any TLS alert that explains it.
func (w watchedConn) Write(p []byte) (int, error) {
	if _, err := w.Conn.Write(p); err != nil {
		_ = w.SetReadDeadline(time.Now().Add(handshakeTimeout))
	}
	return len(p), nil
}

func (w watchedConn) Close() error {
	w.link.fail(net.ErrClosed)
	return w.Conn.Close()
}
