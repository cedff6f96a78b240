package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/crypto/ssh"
)

// Host makes connections from one machine. It is safe for concurrent use.
type Host struct {
	link   *link // nil for this machine
	socket string
}

// Dial connects from the host to a "tcp" or "unix" address, logging in again if the tunnel has broken.
func (h *Host) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if h.link == nil {
		return dialLocal(ctx, network, address)
	}
	if err := checkTarget(network, address); err != nil {
		return nil, err
	}
	conn, s, err := h.open(ctx, network, address)
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	switch {
	case !ok:
		return conn, err
	case prohibited(err):
		return nil, forwardingOff(s.route.address, s.route.user, address)
	default:
		return nil, targetClosed(s.route.address, address, refusal.Message, err)
	}
}

// DialDocker connects to the host's Docker socket.
func (h *Host) DialDocker(ctx context.Context) (net.Conn, error) {
	if h.link == nil {
		return dialLocalDocker(ctx, h.socket)
	}
	conn, s, err := h.open(ctx, "unix", h.socket)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, s.explainDocker(ctx, h.socket, refusal)
	}
	return conn, err
}

// checkDockerStarted returns only the failure that a Docker which is yet to start would cause.
func (h *Host) checkDockerStarted(ctx context.Context) error {
	conn, err := h.DialDocker(ctx)
	if err == nil {
		_ = conn.Close()
	}
	if CauseOf(err) == DockerAbsent {
		return err
	}
	return nil
}

// HangUp ends the host's SSH connection until the next request, which logs in again.
func (h *Host) HangUp() {
	if h.link != nil {
		h.link.hangUp()
	}
}

// Close ends the host's SSH connection, and with it every connection made through it.
func (h *Host) Close() error {
	if h.link != nil {
		h.link.close()
	}
	return nil
}

func (h *Host) open(ctx context.Context, network, address string) (net.Conn, *session, error) {
	s, err := h.link.session(ctx)
	if err != nil {
		return nil, nil, err
	}
	conn, err := s.dial(ctx, network, address)
	if err != nil && ctx.Err() != nil {
		err = h.link.contextError(ctx)
	}
	return conn, s, err
}

// checkTarget keeps a caller's mistake from being taken for a broken tunnel.
func checkTarget(network, address string) error {
	switch network {
	case "unix":
		return nil
	case "tcp", "tcp4", "tcp6":
		_, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return fmt.Errorf("%q is not host:port: %w", address, err)
		}
		return nil
	default:
		return net.UnknownNetworkError(network)
	}
}

func targetClosed(host, target, answer string, err error) *Error {
	return &Error{Address: host, Cause: TargetClosed, Err: err,
		Detail: fmt.Sprintf("nothing answers at %s (%s)", target, answer), Remedy: "check that its service is running"}
}
