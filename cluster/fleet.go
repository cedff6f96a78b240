package cluster

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"rke/docker"
	"rke/hosts"
	"rke/internal/pure/config"
)

// remote is an open connection to a host and its Docker.
type remote struct {
	Link
	*docker.Engine
}

func (r *remote) close() {
	_ = r.Engine.Close()
	_ = r.Link.Close()
}

// fleet holds one connection to each host. It is safe for concurrent use.
type fleet struct {
	file    *config.Cluster
	options Options
	// failures has, by address, the error that last kept a host from being read.
	failures sync.Map
	lease    lease

	mu      sync.Mutex
	dialers []*hosts.Dialer // the last has the current pins
	pinned  map[string]string
	remotes map[string]*remote
}

func newFleet(file *config.Cluster, o Options) *fleet {
	o.Passphrase = hosts.AskOnce(o.Passphrase) // new pins make a new dialer
	return &fleet{file: file, options: o, remotes: map[string]*remote{}}
}

// pin sets the host keys that later connections expect.
func (f *fleet) pin(keys map[string]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.dialers) > 0 && maps.Equal(f.pinned, keys) {
		return
	}
	f.pinned = keys
	f.dialers = append(f.dialers, hosts.NewDialer(hosts.Options{
		Bastion: f.file.BastionHost, HostKeyChecking: f.file.SSHHostKeyChecking, Pinned: keys,
		AcceptHostKeys: f.options.AcceptHostKeys, Passphrase: f.options.Passphrase,
		OnWait: func(address, reason string) {
			f.options.Log.Warnf("[dialer] Waiting up to %s for %s: %s", f.options.SSHWait, address, reason)
		},
	}))
}

func (f *fleet) learntKeys() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	keys := map[string]string{}
	for _, d := range f.dialers {
		maps.Copy(keys, d.HostKeys())
	}
	return keys
}

func (f *fleet) get(address string) *remote {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.remotes[address]
}

func (f *fleet) connect(ctx context.Context, node config.Node, wait time.Duration) (*remote, error) {
	if r := f.get(node.Address); r != nil {
		return r, nil
	}
	link, err := f.link(ctx, node, wait)
	if err != nil {
		return nil, err
	}
	link = leasedLink{link, &f.lease}
	// A Docker that hangs accepts the connection and says nothing.
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(f.options.HostTimeout, inspectTimeout))
	defer cancel()
	engine, err := docker.Connect(ctx, link.DialDocker, docker.Options{HelperImage: f.file.HelperImage(), Logins: logins(f.file)})
	if err != nil {
		_ = link.Close()
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remotes[node.Address] = &remote{link, engine}
	return f.remotes[node.Address], nil
}

func (f *fleet) link(ctx context.Context, node config.Node, wait time.Duration) (Link, error) {
	if f.options.Connect != nil {
		return f.options.Connect(ctx, node)
	}
	f.mu.Lock()
	dialer := f.dialers[len(f.dialers)-1]
	f.mu.Unlock()
	return dialer.Connect(ctx, node, wait)
}

func (f *fleet) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.remotes {
		r.close()
	}
	for _, d := range f.dialers {
		_ = d.Close()
	}
}

func logins(c *config.Cluster) []docker.Login {
	var list []docker.Login
	for _, r := range c.PrivateRegistries {
		if r.User != "" || r.Password != "" {
			list = append(list, docker.Login{Registry: r.URL, User: r.User, Password: r.Password})
		}
	}
	return list
}

// each calls do for all items, at most limit at a time, and returns each one's result.
func each[T, R any](limit int, items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			results[i] = do(item)
			return nil
		})
	}
	_ = group.Wait()
	return results
}
