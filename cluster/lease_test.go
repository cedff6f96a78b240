package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"rke/docker"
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
	lapsed := &lock{hosts: []*docker.Lock{{}}, needed: 1}
	lapsed.held, lapsed.release = context.WithCancelCause(t.Context())
	conn.lease.lock.Store(lapsed)
	if n, err := conn.Write([]byte("change")); n > 0 || !errors.Is(err, errLockLost) || lapsed.held.Err() == nil {
		t.Errorf("%d bytes were sent (%v)", n, err)
	}
}
