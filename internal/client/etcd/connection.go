package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/status"
)

const (
	dialTimeout      = 5 * time.Second // leaves room to reopen an SSH connection
	handshakeTimeout = 2 * time.Second
)

var (
	errNoAnswer       = errors.New("timed out waiting for an answer")
	errConnectionLost = errors.New("the connection was lost")

	errHandshakeTimeout = errors.New("the port is open but the TLS handshake timed out: " +
		"etcd serves no clients until it has started and found a quorum")
)

// quietClient is never connected. clientv3's APIs take their logger from it.
var quietClient = clientv3.NewCtxClient(context.Background(), clientv3.WithZapLogger(zap.NewNop()))

// clientv3 sends gRPC's log to the terminal if ETCD_CLIENT_DEBUG is set, as it may be for etcdctl.
func init() { grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)) }

// connection is etcd's API over exactly one socket. A broken one is replaced and never redialled,
// which keeps gRPC's back-off out of every call. So the calls that take an endpoint ignore it.
type connection struct {
	clientv3.KV
	clientv3.Cluster
	clientv3.Maintenance

	socket  net.Conn
	grpc    *grpc.ClientConn
	detach  func() bool
	dialled atomic.Bool
	broken  atomic.Pointer[error]
}

func (c *Client) connect(ctx context.Context) (*connection, error) {
	if c.lifetime.Err() != nil {
		return nil, net.ErrClosed
	}
	socket, err := c.openSocket(ctx)
	if err != nil {
		return nil, err
	}
	conn := &connection{socket: socket}
	conn.grpc, err = grpc.NewClient("passthrough:///"+c.address,
		grpc.WithContextDialer(conn.dialOnce),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // openSocket has done the TLS
		grpc.WithUnaryInterceptor(conn.interceptCall),
		grpc.WithStreamInterceptor(conn.interceptStream),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry())
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	conn.KV = clientv3.NewKVFromKVClient(pb.NewKVClient(conn.grpc), quietClient)
	conn.Cluster = clientv3.NewClusterFromClusterClient(pb.NewClusterClient(conn.grpc), quietClient)
	conn.Maintenance = clientv3.NewMaintenanceFromMaintenanceClient(pb.NewMaintenanceClient(conn.grpc), quietClient)
	conn.detach = context.AfterFunc(c.lifetime, conn.shutDown)
	return conn, nil
}

func (c *Client) openSocket(ctx context.Context) (net.Conn, error) {
	dialCtx, cancelDial := context.WithTimeout(ctx, dialTimeout)
	defer cancelDial()
	socket, err := c.dial(dialCtx, "tcp", c.address)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	if c.tls == nil {
		return socket, nil
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secure := tls.Client(socket, c.tls)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, errHandshakeTimeout
		}
		return nil, fmt.Errorf("TLS handshake failed: %w", err)
	}
	return secure, nil
}

func (conn *connection) dialOnce(context.Context, string) (net.Conn, error) {
	if conn.dialled.Swap(true) {
		conn.fail(net.ErrClosed)
		return nil, net.ErrClosed
	}
	return watchedSocket{conn.socket, conn}, nil
}

// fail keeps the first cause, since later ones only follow from it.
func (conn *connection) fail(cause error) { conn.broken.CompareAndSwap(nil, &cause) }

func (conn *connection) failure() error {
	if cause := conn.broken.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (conn *connection) close() {
	conn.detach()
	conn.shutDown()
}

func (conn *connection) shutDown() {
	conn.fail(net.ErrClosed)
	_ = conn.socket.Close() // first, or gRPC would wait to say goodbye to a silent peer
	_ = conn.grpc.Close()
}

// interceptCall explains an error before clientv3 sees it, which would drop its gRPC code.
func (conn *connection) interceptCall(
	ctx context.Context, method string, request, reply any,
	cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return conn.explain(invoke(ctx, method, request, reply, cc, options...))
}

func (conn *connection) interceptStream(
	ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn,
	method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, cc, method, options...)
	if err != nil {
		return nil, conn.explain(err)
	}
	return explainedStream{stream, conn}, nil
}

type explainedStream struct {
	grpc.ClientStream
	connection *connection
}

func (s explainedStream) RecvMsg(m any) error { return s.connection.explain(s.ClientStream.RecvMsg(m)) }

// serverError is an error in etcd's own words. clientv3 turns those that it knows into an rpctypes.EtcdError.
type serverError string

func (e serverError) Error() string { return string(e) }

// explain turns a gRPC error into its cause.
func (conn *connection) explain(err error) error {
	answer, fromGRPC := status.FromError(err)
	if err == nil || !fromGRPC {
		return err
	}
	code, cause := answer.Code(), conn.failure()
	switch {
	case code == codes.DeadlineExceeded:
		return errNoAnswer
	case cause != nil && (code == codes.Unavailable || code == codes.Canceled):
		// Under TLS 1.3 a refused client certificate shows only after the handshake.
		if alert := new(net.OpError); errors.As(cause, &alert) && alert.Op == "remote error" {
			return fmt.Errorf("etcd refused our TLS certificate: %w", cause)
		}
		return fmt.Errorf("%w: %w", errConnectionLost, cause)
	case code == codes.Canceled:
		return context.Canceled
	}
	return serverError(answer.Message())
}

// watchedSocket records why the socket ended.
type watchedSocket struct {
	net.Conn
	connection *connection
}

func (w watchedSocket) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil {
		w.connection.fail(err)
	}
	return n, err
}

// Write hides a failure, which the reader then meets too, after any TLS alert that explains it.
func (w watchedSocket) Write(p []byte) (int, error) {
	if _, err := w.Conn.Write(p); err != nil {
		_ = w.SetReadDeadline(time.Now().Add(handshakeTimeout))
	}
	return len(p), nil
}

func (w watchedSocket) Close() error {
	w.connection.fail(net.ErrClosed)
	return w.Conn.Close()
}
