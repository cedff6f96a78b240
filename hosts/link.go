package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// link keeps one SSH connection to a host, and makes a new one when that breaks.
type link struct {
	dialer *Dialer
	route  *route
	via    *link
	life   lifetime
	close  context.CancelFunc

	mu     sync.Mutex
	latest *attempt
}

// attempt is one try at connecting, shared by everyone who needs the host meanwhile.
type attempt struct {
	done    chan struct{}
	ended   time.Time
	session *session
	err     error
}

func (d *Dialer) newLink(r *route, via *link) *link {
	ctx, cancel := context.WithCancel(d.life)
	return &link{dialer: d, route: r, via: via, life: lifetime{ctx}, close: cancel}
}

func (a *attempt) isOver() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// expired is false of a recent failure, so that many callers do not make many logins.
func (a *attempt) expired() bool {
	switch {
	case !a.isOver():
		return false
	case a.err == nil:
		return a.session.transport.broken.Load()
	case CauseOf(a.err).Transient():
		return time.Since(a.ended) > retryPause/2
	default:
		return time.Since(a.ended) > 30*time.Second
	}
}

func (l *link) session(ctx context.Context) (*session, error) {
	if l.life.Err() != nil {
		return nil, fmt.Errorf("host %s: %w", l.route.address, net.ErrClosed)
	}
	l.mu.Lock()
	a := l.latest
	if a == nil || a.expired() {
		a = &attempt{done: make(chan struct{})}
		l.latest = a
		go func() {
			a.session, a.err = l.connect()
			a.ended = time.Now()
			close(a.done)
		}()
	}
	l.mu.Unlock()
	select {
	case <-a.done:
		return a.session, a.err
	case <-ctx.Done():
		return nil, l.contextError(ctx)
	}
}

// hangUp leaves a login that is under way to those who wait for it.
func (l *link) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.latest; a != nil && a.isOver() && a.err == nil {
		_ = a.session.transport.Close()
		l.latest = nil
	}
}

func (l *link) contextError(ctx context.Context) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return context.Cause(ctx)
	}
	return &Error{Address: l.route.address, Cause: TimedOut, Err: ctx.Err(),
		Detail: "no answer in time over SSH to " + l.route.endpoint(),
		Remedy: "check that the host is on and reachable"}
}

func (l *link) connect() (*session, error) {
	keys, err := l.dialer.keys.offerFor(l.route, false)
	if err != nil {
		return nil, err
	}
	s, err := l.logIn(keys)
	if CauseOf(err) != LoginRefused || len(keys.locked) == 0 {
		return s, err
	}
	refusal, _ := errors.AsType[*Error](err)
	if refusal.Via != "" {
		return nil, err
	}
	keys, lockErr := l.dialer.keys.offerFor(l.route, true)
	if lockErr != nil {
		refusal.Detail += fmt.Sprintf("; not offered: %v", errors.Unwrap(lockErr))
		return nil, refusal
	}
	return l.logIn(keys)
}

func (l *link) logIn(keys *offer) (*session, error) {
	var booting atomic.Bool
	config := &ssh.ClientConfig{User: l.route.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(keys.signers...)},
		BannerCallback: func(text string) error {
			booting.Store(strings.Contains(text, "System is booting up")) // pam_nologin
			return nil
		}}
	if err := l.dialer.hostKeys.configure(config, l.route); err != nil {
		return nil, err
	}
	conn, greetBy, err := l.dialSSH()
	if err != nil {
		return nil, err
	}
	w := &transport{Conn: conn}
	release := l.life.closeAtEnd(w)
	var late atomic.Bool
	expire := func() { late.Store(true); _ = w.Close() }
	greeting := time.AfterFunc(time.Until(greetBy), func() {
		if !w.received.Load() {
			expire()
		}
	})
	whole := time.AfterFunc(l.dialer.timeouts.login, expire)
	c, channels, requests, err := ssh.NewClientConn(w, l.route.endpoint(), config)
	greeting.Stop()
	whole.Stop()
	if err != nil {
		release()
		return nil, loginFailure(l.route, keys, err, late.Load(), booting.Load())
	}
	s := &session{Client: ssh.NewClient(c, channels, requests), transport: w, route: l.route}
	go func() {
		s.keepAlive(l.dialer.timeouts)
		release()
	}()
	return s, nil
}

// dialSSH opens a connection to sshd's port, and says by when sshd must greet.
func (l *link) dialSSH() (net.Conn, time.Time, error) {
	dial := (&net.Dialer{}).DialContext
	if l.via != nil {
		jump, err := l.via.session(l.life)
		if err != nil {
			return nil, time.Time{}, jumpHostError(l.route.address, err)
		}
		dial = jump.dial
	}
	deadline := time.Now().Add(l.dialer.timeouts.greeting)
	ctx, cancel := context.WithDeadline(l.life, deadline)
	defer cancel()
	conn, err := dial(ctx, "tcp", l.route.endpoint())
	switch {
	case err == nil:
		return conn, deadline, nil
	case CauseOf(err) != "":
		return nil, deadline, jumpHostError(l.route.address, err)
	default:
		return nil, deadline, unreachable(l.route, err)
	}
}

func loginFailure(r *route, keys *offer, err error, late, booting bool) error {
	if known, ok := errors.AsType[*Error](err); ok {
		if known.Address != r.address {
			return jumpHostError(r.address, known)
		}
		return known
	}
	e := &Error{Address: r.address, Err: err}
	switch {
	case booting:
		e.Cause, e.Detail = PortClosed, "the host is still booting and lets nobody in"
		e.Remedy = "wait, or raise --ssh-wait"
	case late:
		e.Cause, e.Detail = TimedOut, r.endpoint()+" takes the connection but does not finish an SSH login"
		e.Remedy = "check that `port` is sshd's and that the host is not overloaded"
	case mentions(err, "unable to authenticate", "authentication failures"):
		e.Cause, e.Detail = LoginRefused, fmt.Sprintf("user %q was not let in with %s", r.user, keys)
		e.Remedy = "check `user` and `ssh_key_path`, and that the public key is in that user's authorized_keys" +
			r.ignoredNote()
		if mentions(err, "authentication failures") {
			e.Remedy = "sshd gave up before every key was tried (MaxAuthTries): name the right one in `ssh_key_path`"
		}
	case mentions(err, "agent:"):
		e.Cause, e.Detail = BadKey, fmt.Sprintf("the SSH agent would not sign (%v)", err)
		e.Remedy = "unlock the agent or confirm the key's use"
	case mentions(err, "no common"):
		e.Cause, e.Detail, e.Remedy = BadSettings, err.Error(), "enable a current algorithm in sshd_config"
	default:
		e.Cause, e.Detail = PortClosed, fmt.Sprintf("%s hung up before the login (%v)", r.endpoint(), err)
		e.Remedy = "check that `port` is sshd's, and look in sshd's log for MaxStartups or a ban"
	}
	return e
}
