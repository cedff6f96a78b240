package hosts

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// maxSilentPeriods is how many keep-alive periods a host may stay silent.
const maxSilentPeriods = 4

// transport watches the connection under SSH. It is marked broken before any channel on it sees an end.
type transport struct {
	net.Conn
	received, broken atomic.Bool
}

func (w *transport) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.received.Store(true)
	}
	if err != nil {
		w.broken.Store(true)
	}
	return n, err
}

func (w *transport) Close() error {
	w.broken.Store(true)
	return w.Conn.Close()
}

// session is one SSH connection that is logged in.
type session struct {
	*ssh.Client
	transport *transport
	route     *route
}

// keepAlive returns when the connection is over. Any byte counts as life, since a reply can queue behind a download.
// sshd answers nothing until PAM has opened the session, so the first answer has as long as the login had.
func (s *session) keepAlive(limits timeouts) {
	defer func() { _ = s.transport.Close() }()
	var allowed atomic.Int64
	allowed.Store(max(int64(limits.login/limits.keepAlive), maxSilentPeriods))
	go func() {
		s.ping()
		allowed.Store(maxSilentPeriods)
	}()
	ticker := time.NewTicker(limits.keepAlive)
	defer ticker.Stop()
	for silent := int64(0); silent < allowed.Load() && !s.transport.broken.Load(); {
		<-ticker.C
		if s.transport.received.Swap(false) {
			silent = 0
			continue
		}
		if silent++; silent == 1 {
			go s.ping()
		}
	}
}

// ping returns when the host has answered or the connection is over; the wire records which.
func (s *session) ping() { _, _, _ = s.SendRequest("keepalive@openssh.com", true, nil) }

// dial returns an *ssh.OpenChannelError if sshd declines, ctx's error, or TunnelBroken.
func (s *session) dial(ctx context.Context, network, address string) (net.Conn, error) {
	channel, err := s.DialContext(ctx, network, address)
	if err == nil {
		return newConn(channel, s), nil
	}
	if _, declined := errors.AsType[*ssh.OpenChannelError](err); declined || ctx.Err() != nil {
		return nil, err
	}
	_ = s.transport.Close()
	return nil, s.brokenError()
}

func (s *session) brokenError() error {
	return &Error{Address: s.route.address, Cause: TunnelBroken,
		Detail: "the connection to " + s.route.endpoint() + " was closed or went silent",
		Remedy: "check the network and whether the host restarted, then run again"}
}
