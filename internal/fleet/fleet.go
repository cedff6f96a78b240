// Package fleet holds the connections to the hosts, the routes to etcd and the API through them, and the lock.
package fleet

import (
	"cmp"
	"context"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"rke/docker"
	"rke/hosts"
	"rke/internal/client/downloads"
	"rke/internal/client/images"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/redact"
	"rke/services"
)

// DefaultConcurrency is how many hosts are worked on at once.
const DefaultConcurrency = 50

// The deadlines of requests. A Docker that hangs accepts one and says nothing.
const (
	InspectTimeout  = 30 * time.Second // for what Docker answers from memory
	APITimeout      = time.Minute
	StepTimeout     = 3 * time.Minute // for a helper container, whose image may have to be pulled
	TransferTimeout = 2 * time.Hour   // for moving or unpacking a whole database
)

// Options say how hosts are reached.
type Options struct {
	Log            *logrus.Logger
	SSHWait        time.Duration
	AcceptHostKeys []string
	Passphrase     func(keyPath string) ([]byte, error)
	// Link replaces SSH, for hosts that are local.
	Link        func(context.Context, config.Node) (Link, error)
	Concurrency int
	HostTimeout time.Duration // if set, bounds reading a host once it is connected
	// Archive, if set, has images that go before any registry's.
	Archive *images.Archive
}

// Link is a way to a host's Docker socket and ports.
type Link interface {
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	DialDocker(ctx context.Context) (net.Conn, error)
	Close() error
}

// Remote is an open connection to a host and its Docker.
type Remote struct {
	Link
	Docker *docker.Engine
	Redact func(string) string // the fleet's
	node   config.Node
}

// UploadFile copies a local file to the host.
func (r *Remote) UploadFile(ctx context.Context, local string, to docker.Destination) error {
	file, err := os.Open(local)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return r.Docker.Upload(ctx, to, file, info.Size())
}

// HangUp frees the memory of the SSH connection. The next request logs in again.
func (r *Remote) HangUp() {
	if host, ok := r.Link.(leasedLink).Link.(*hosts.Host); ok {
		host.HangUp()
	}
}

// Fleet holds one connection to each host. Get and Connect are safe for concurrent use.
type Fleet struct {
	Options
	file  *config.Cluster
	lease lease
	// clients has one entry for each set of keys, since steps may still use an earlier one.
	clients []*Clients
	skew    time.Duration
	routes  atomic.Pointer[routes]
	filter  atomic.Pointer[func() redact.Filter]
	// hostWarnings counts the calls of WarnOfHost.
	hostWarnings atomic.Int32

	mu      sync.Mutex
	dialers []*hosts.Dialer // the last has the current pins
	pinned  map[string]string
	remotes map[string]*Remote
	// replaced stay open, since they may hold the lock.
	replaced []*Remote
}

// New contacts no host.
func New(file *config.Cluster, o Options) *Fleet {
	o.Concurrency = cmp.Or(o.Concurrency, DefaultConcurrency)
	o.Passphrase = hosts.AskOnce(o.Passphrase) // new pins make a new dialer
	f := &Fleet{Options: o, file: file, remotes: map[string]*Remote{}}
	f.routes.Store(&routes{})
	f.learnSecrets(record.Record{})
	return f
}

// WarnOfHost tells of a host as it is being read, but not of thousands: the run ends by naming them all.
func (f *Fleet) WarnOfHost(format string, args ...any) {
	const most = 10
	if count := f.hostWarnings.Add(1); count <= most {
		f.Log.Warnf(format, args...)
	} else if count == most+1 {
		f.Log.Warn("[dialer] More hosts are slow or cannot be used; --debug names each")
	} else {
		f.Log.Debugf(format, args...)
	}
}

// pin sets the host keys that later connections expect.
func (f *Fleet) pin(keys map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.dialers) > 0 && maps.Equal(f.pinned, keys) {
		return
	}
	f.pinned = keys
	f.dialers = append(f.dialers, hosts.NewDialer(hosts.Options{
		Bastion: f.file.BastionHost, HostKeyChecking: f.file.SSHHostKeyChecking, Pinned: keys,
		AcceptHostKeys: f.AcceptHostKeys, Passphrase: f.Passphrase,
		OnWait: func(address, reason string) {
			f.WarnOfHost("[dialer] Waiting up to %s for %s: %s", f.SSHWait, address, reason)
		},
	}))
}

// HostKeys are the SSH host keys that were seen.
func (f *Fleet) HostKeys() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	keys := map[string]string{}
	for _, d := range f.dialers {
		maps.Copy(keys, d.HostKeys())
	}
	return keys
}

// Get returns the connection to a host, or nil if there is none.
func (f *Fleet) Get(address string) *Remote {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.remotes[address]
}

// StopWaiting gives up on the hosts that may be booting.
func (f *Fleet) StopWaiting() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.dialers {
		d.StopWaiting()
	}
}

// Connect returns the connection to a host, and waits up to this long for one that may be booting.
func (f *Fleet) Connect(ctx context.Context, node config.Node, wait time.Duration) (*Remote, error) {
	// Under a newer state, a shared address may stand for another of its machines.
	if r := f.Get(node.Address); r != nil && r.node.SameEndpoint(node) {
		return r, nil
	}
	link, err := f.link(ctx, f.withLogin(node), wait)
	if err != nil {
		return nil, err
	}
	link = leasedLink{link, &f.lease}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(f.HostTimeout, InspectTimeout))
	defer cancel()
	options := docker.Options{HelperImage: f.file.HelperImage(), Login: Login(f.file)}
	if f.Archive != nil {
		options.Archive = f.Archive
	}
	if f.Link == nil && len(f.file.Nodes) <= DefaultConcurrency {
		options.Spares = len(machine.Components()) // a reading inspects them all at once
	}
	engine, err := docker.Connect(ctx, link.DialDocker, options)
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.remotes[node.Address]; old != nil {
		f.replaced = append(f.replaced, old)
	}
	f.remotes[node.Address] = &Remote{link, engine, f.Redact, node}
	return f.remotes[node.Address], nil
}

// withLogin gives a host that has left cluster.yml the key of the others, if it had one that the state does not hold.
func (f *Fleet) withLogin(n config.Node) config.Node {
	if slices.ContainsFunc(f.file.Nodes, n.SameEndpoint) {
		return n
	}
	n.SSHAgentAuth = n.SSHAgentAuth || f.file.SSHAgentAuth
	for _, other := range f.file.Nodes {
		if n.SSHKey == "" && other.SSHKey != "" && other.SSHKeyPath == n.SSHKeyPath && other.User == n.User {
			n.SSHKey, n.SSHCert = other.SSHKey, other.SSHCert
		}
	}
	return n
}

func (f *Fleet) link(ctx context.Context, node config.Node, wait time.Duration) (Link, error) {
	if f.Link != nil {
		return f.Link(ctx, node)
	}
	f.mu.Lock()
	dialer := f.dialers[len(f.dialers)-1]
	f.mu.Unlock()
	return dialer.Connect(ctx, node, wait)
}

// Close releases the lock and the connections.
func (f *Fleet) Close() {
	f.Unlock()
	for _, c := range f.clients {
		c.close()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range slices.AppendSeq(f.replaced, maps.Values(f.remotes)) {
		_ = r.Docker.Close()
		_ = r.Close()
	}
	for _, d := range f.dialers {
		_ = d.Close()
	}
	if f.Archive != nil {
		_ = f.Archive.Close()
	}
}

// Login returns what picks the login of an image's registry from cluster.yml.
func Login(c *config.Cluster) func(image string) (user, password string) {
	return func(image string) (string, string) { return services.LoginFor(c, image) }
}

// Registries reaches those of cluster.yml from this machine.
func Registries(c *config.Cluster) images.Registries {
	return images.Registries{Default: c.DefaultRegistry(), Login: Login(c)}
}

// Downloads is where charts and manifests come from.
func (f *Fleet) Downloads() *downloads.Store {
	store := new(downloads.Store)
	if f.Archive != nil {
		store.Archive = f.Archive
	}
	if registries := Registries(f.file); registries.Default != "" {
		store.Mirror = registries
	}
	return store
}
