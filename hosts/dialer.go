// Package hosts opens a verified SSH path to a host's Docker socket and ports.
package hosts

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"rke/internal/pure/config"
	"rke/internal/tools/retry"
)

const (
	defaultDockerSocket = "/var/run/docker.sock"
	retryPause          = 500 * time.Millisecond
)

// Options are the settings that all hosts share.
type Options struct {
	Bastion         config.Bastion
	HostKeyChecking string                               // "strict", "accept-new", "off", or empty
	Pinned          map[string]string                    // address to key line; a jump host's is under address:port
	AcceptHostKeys  []string                             // addresses or node names whose present key is to be trusted
	Passphrase      func(keyPath string) ([]byte, error) // called at most once; nil if there is nobody to ask
	OnWait          func(address, reason string)         // called when Connect waits, once for each new reason
}

// lifetime ends when its owner is closed.
type lifetime struct{ context.Context }

func (l lifetime) closeAtEnd(c io.Closer) (stop func() bool) {
	return context.AfterFunc(l, func() { _ = c.Close() })
}

// Dialer connects to the hosts of one run. It is safe for concurrent use.
type Dialer struct {
	router   router
	keys     *keyring
	hostKeys *hostKeys
	onWait   func(address, reason string)
	timeouts timeouts
	life     lifetime
	end      context.CancelFunc
	noWait   atomic.Bool

	mu    sync.Mutex
	jumps map[string]*link
}

// timeouts holds the time limits of a connection.
type timeouts struct {
	greeting  time.Duration // until sshd's first byte
	login     time.Duration // from then on; longer, since sshd may stall on reverse DNS or a directory server
	keepAlive time.Duration
}

// NewDialer reads ~/.ssh/config. Keys are read when a host first needs them.
func NewDialer(o Options) *Dialer {
	home, _ := os.UserHomeDir()
	localUser := os.Getenv("USER")
	if account, err := user.Current(); err == nil {
		home, localUser = cmp.Or(home, account.HomeDir), account.Username
	}
	ctx, end := context.WithCancel(context.Background())
	return &Dialer{
		router: router{home: home, localUser: localUser, bastion: o.Bastion,
			config: readSSHConfig(home, filepath.Join(home, ".ssh", "config"), block{}, 0)},
		keys: &keyring{home: home, prompt: AskOnce(o.Passphrase), life: lifetime{ctx},
			keys: map[source]parsed[*privateKey]{}, public: map[source]parsed[ssh.PublicKey]{}},
		hostKeys: &hostKeys{checking: o.HostKeyChecking, pinned: maps.Clone(o.Pinned), accept: o.AcceptHostKeys,
			files: map[string]*knownHostsFile{}, learnt: map[string]string{}},
		timeouts: timeouts{greeting: 4 * time.Second, login: 20 * time.Second, keepAlive: 2 * time.Second},
		onWait:   o.OnWait, life: lifetime{ctx}, end: end, jumps: map[string]*link{},
	}
}

// Close ends every connection that the Dialer made.
func (d *Dialer) Close() error {
	d.end()
	return nil
}

// StopWaiting makes every Connect, present and future, give up at its next failure.
func (d *Dialer) StopWaiting() { d.noWait.Store(true) }

// HostKeys returns the keys verified, learnt or accepted in this run, to be merged into Options.Pinned for the next.
func (d *Dialer) HostKeys() map[string]string {
	d.hostKeys.mu.Lock()
	defer d.hostKeys.mu.Unlock()
	return maps.Clone(d.hostKeys.learnt)
}

// Connect logs in to a node. For as long as wait, it retries the failures that a booting machine shows.
func (d *Dialer) Connect(ctx context.Context, node config.Node, wait time.Duration) (*Host, error) {
	r, err := d.router.toNode(node)
	if err != nil {
		return nil, err
	}
	l := d.newLink(r, d.jumpLink(r.via))
	h := &Host{link: l, socket: cmp.Or(node.DockerSocket, defaultDockerSocket)}
	deadline := time.Now().Add(wait)
	mayWait := func() bool { return time.Now().Before(deadline) && !d.noWait.Load() }
	var reason Cause
	err = retry.Until(ctx, retryPause, func() error {
		_, err := l.session(ctx)
		// A machine that was seen booting starts Docker after sshd.
		if err == nil && reason != "" && mayWait() {
			err = h.checkDockerStarted(ctx)
		}
		if err == nil {
			return nil
		}
		failure, ok := errors.AsType[*Error](err)
		if !ok && ctx.Err() != nil {
			return err
		}
		if !ok || !failure.Cause.Transient() && failure.Cause != DockerAbsent || !mayWait() {
			return retry.Fatal(err)
		}
		if d.onWait != nil && reason != failure.Cause {
			d.onWait(node.Address, string(failure.Cause)+": "+failure.Detail)
		}
		reason = failure.Cause
		return err
	})
	if err != nil {
		l.close()
		return nil, err
	}
	return h, nil
}

// jumpLink returns the one link to a jump host that all hosts behind it share.
func (d *Dialer) jumpLink(r *route) *link {
	if r == nil {
		return nil
	}
	via := d.jumpLink(r.via)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.jumps[r.id()] == nil {
		d.jumps[r.id()] = d.newLink(r, via)
	}
	return d.jumps[r.id()]
}
