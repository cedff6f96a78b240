package fleet

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"rke/docker"
	"rke/internal/pure/config"
)

func TestNothingIsSentOnceTheLockHasLapsed(t *testing.T) {
	near, far := net.Pipe()
	defer func() { _ = near.Close() }()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	conn := leasedConn{near, &lease{}}
	if _, err := conn.Write([]byte("read")); err != nil {
		t.Fatalf("a run without a lock cannot read: %v", err)
	}
	// No timer has fired, but the host was last heard from long ago.
	lapsed := &lock{hosts: map[string]*docker.Lock{"n1": {}}, needed: 1}
	lapsed.held, lapsed.release = context.WithCancelCause(t.Context())
	conn.lease.lock.Store(lapsed)
	if n, err := conn.Write([]byte("change")); n > 0 || !errors.Is(err, ErrLockLost) || lapsed.held.Err() == nil {
		t.Errorf("%d bytes were sent (%v)", n, err)
	}
}

func TestARunEndsWithItsLock(t *testing.T) {
	f, l := New(&config.Cluster{}, Options{}), &lock{}
	l.held, l.release = context.WithCancelCause(t.Context())
	f.lease.lock.Store(l)
	ctx, cancel := f.WhileLocked(t.Context())
	defer cancel()
	l.release(ErrLockLost)
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), ErrLockLost) || !errors.Is(f.CheckLease(), ErrLockLost) {
		t.Errorf("the run ends with %v, and the lease says %v", context.Cause(ctx), f.CheckLease())
	}
}
