package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Cause says why a host, or something on it, could not be reached.
type Cause string

// The causes that an Error can have.
const (
	NameNotFound   Cause = "name not found"
	PortClosed     Cause = "port closed" // sshd's port
	TimedOut       Cause = "timed out"
	LoginRefused   Cause = "login refused"
	HostKeyChanged Cause = "host key changed"
	HostKeyUnknown Cause = "host key unknown"
	BadKey         Cause = "unusable SSH key"
	BadSettings    Cause = "unusable SSH settings"
	ForwardingOff  Cause = "sshd forwarding is off"
	DockerDenied   Cause = "not allowed on the Docker socket"
	DockerAbsent   Cause = "Docker is stopped or absent"
	TunnelBroken   Cause = "SSH tunnel broken"
	TargetClosed   Cause = "target closed" // the tunnel works, but what was dialled through it does not answer
)

// Error is a failure to reach a host, with what to do about it.
type Error struct {
	Address string
	Via     string // the jump host, if that is what failed
	Cause   Cause
	Detail  string
	Remedy  string
	Err     error
}

func (e *Error) Error() string {
	where := "host " + e.Address
	if e.Via != "" {
		where += ": bastion " + e.Via
	}
	return fmt.Sprintf("%s: %s: %s; %s", where, e.Cause, e.Detail, e.Remedy)
}

func (e *Error) Unwrap() error { return e.Err }

// CauseOf returns the Cause in err's chain, or "" if there is none.
func CauseOf(err error) Cause {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Cause
	}
	return ""
}

// Transient reports whether a host that is still booting can fail like this.
func (c Cause) Transient() bool { return c == PortClosed || c == TimedOut || c == TunnelBroken }

// jumpHostError reports a jump host's failure as that of the host behind it.
func jumpHostError(address string, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	reported := *e
	if reported.Via == "" {
		reported.Via = e.Address
	}
	reported.Address = address
	return &reported
}

// mentions matches on text, which is all that sshd passes on of an errno and x/crypto of a failed login.
func mentions(err error, phrases ...string) bool {
	text := strings.ToLower(err.Error())
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

func prohibited(err error) bool {
	refusal, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok && (refusal.Reason == ssh.Prohibited || refusal.Reason == ssh.UnknownChannelType)
}

func forwardingOff(address, user, target string) *Error {
	return &Error{Address: address, Cause: ForwardingOff,
		Detail: fmt.Sprintf("sshd will not forward user %q to %s", user, target),
		Remedy: "set AllowTcpForwarding and AllowStreamLocalForwarding to yes in sshd_config, " +
			"and check DisableForwarding, PermitOpen and the key's options in authorized_keys"}
}

// unreachable explains a failure to open a connection to sshd's port.
func unreachable(r *route, err error) error {
	e := &Error{Address: r.address, Err: err}
	from := "this machine"
	if r.via != nil {
		from = "bastion " + r.via.address
	}
	_, lookup := errors.AsType[*net.DNSError](err)
	switch {
	case prohibited(err):
		return jumpHostError(r.address, forwardingOff(r.via.address, r.via.user, r.endpoint()))
	case lookup, mentions(err, "not known", "name resolution", "no address associated"),
		mentions(err, "no such host", "does not resolve"):
		e.Cause, e.Detail = NameNotFound, fmt.Sprintf("%s cannot resolve %s", from, r.host)
		e.Remedy = "check the spelling and DNS, or give an IP address"
	case mentions(err, "refused", "reset"):
		e.Cause, e.Detail = PortClosed, fmt.Sprintf("%s refuses connections from %s", r.endpoint(), from)
		e.Remedy = "check that sshd is running and that `port` is right"
	default:
		e.Cause, e.Detail = TimedOut, fmt.Sprintf("%s does not answer %s", r.endpoint(), from)
		if !errors.Is(err, context.DeadlineExceeded) {
			e.Detail += fmt.Sprintf(" (%v)", err)
		}
		e.Remedy = "check that the host is on, and that routes and firewalls let SSH through"
	}
	e.Remedy += r.ignoredNote()
	return e
}
