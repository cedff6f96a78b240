package fleet

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"rke/hosts"
)

// ErrLockLost ends a run whose lock has lapsed.
var ErrLockLost = errors.New("the lock was lost, because connections dropped, this run was suspended, " +
	"or someone ran `rke unlock`. Another run may have gone on from here: `rke status` shows how things stand")

// lease stops everything that a run sends to hosts once its lock has lapsed. A run that wakes from
// a suspension would otherwise act before any timer tells it so.
type lease struct{ lock atomic.Pointer[lock] }

// check passes a run that has taken no lock: it only reads.
func (l *lease) check() error {
	if held := l.lock.Load(); held != nil {
		return held.check()
	}
	return nil
}

// CheckLease says whether the run may still change something.
func (f *Fleet) CheckLease() error { return f.lease.check() }

type leasedLink struct {
	Link
	lease *lease
}

func (l leasedLink) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return l.guard(l.Link.Dial(ctx, network, address))
}

func (l leasedLink) DialDocker(ctx context.Context) (net.Conn, error) {
	return l.guard(l.Link.DialDocker(ctx))
}

// Run runs a command as the SSH login.
func (r *Remote) Run(ctx context.Context, command string, output io.Writer) error {
	link := r.Link.(leasedLink)
	shell, ok := link.Link.(*hosts.Host)
	if !ok {
		return errors.New("a command can be run only over SSH")
	}
	if err := link.lease.check(); err != nil {
		return err
	}
	return shell.Run(ctx, command, output)
}

func (l leasedLink) guard(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return leasedConn{conn, l.lease}, nil
}

type leasedConn struct {
	net.Conn
	lease *lease
}

func (c leasedConn) Write(p []byte) (int, error) {
	if err := c.lease.check(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// CloseWrite is how a container's input is ended.
func (c leasedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
