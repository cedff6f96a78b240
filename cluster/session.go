// Package cluster observes the hosts, asks package plan what to do, does it, and repeats.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"rke/hosts"
	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/tools/ui"
	"rke/templates"
)

// DefaultConcurrency is how many hosts are worked on at once.
const DefaultConcurrency = 50

// Options are the settings that all commands share.
type Options struct {
	Paths    config.Paths
	Log      *logrus.Logger
	Progress *ui.Progress
	Version  string // of this rke

	SSHWait        time.Duration
	AcceptHostKeys []string
	Passphrase     func(keyPath string) ([]byte, error)
	// Connect replaces SSH, for hosts that are local.
	Connect func(context.Context, config.Node) (Link, error)

	Concurrency int
	LockTimeout time.Duration
	WaitTimeout time.Duration // if set, replaces the deadline of each wait
	HostTimeout time.Duration // if set, bounds reading a host once it is connected
	Limit       []string      // names or addresses
	UpdateOnly  bool
	// OnlyKeepers leaves hosts uncontacted that are only workers.
	OnlyKeepers bool
	// FromOtherCluster lets a snapshot's name stand for a file that another lineage wrote.
	FromOtherCluster bool
	// Lenient lets a command that changes no component go on with a file that `up` would refuse.
	Lenient bool
}

// Session is one command's hold on a cluster. Only one goroutine may use it.
type Session struct {
	Options
	file  *config.Cluster // as read, with nothing resolved
	world *plan.World
	fleet *fleet
	// access changes with the cluster's keys.
	access *access
	addons []templates.Addon
	lock   *lock
	// refreshed is set while the local state file is older than the record in use.
	refreshed      bool
	etcdSeen       time.Time
	announcedState bool
	// heldVersion, if set, replaces the file's kubernetes_version.
	heldVersion string
}

// Open reads the state file. It contacts no host.
func Open(file *config.Cluster, o Options) (*Session, error) {
	s := newSession(file, o)
	r, content, err := state.Load(o.Paths.State)
	if err != nil {
		return nil, err
	}
	s.world.SetRecord(r, content)
	return s, s.resolve()
}

func newSession(file *config.Cluster, o Options) *Session {
	o.Concurrency = cmp.Or(o.Concurrency, DefaultConcurrency)
	s := &Session{Options: o, file: file, world: &plan.World{Now: time.Now()}}
	s.world.Request.AgentVersions = agentVersions(o.Version)
	s.fleet = newFleet(file, o)
	return s
}

// Close releases the lock and the connections.
func (s *Session) Close() {
	s.unlock()
	s.access.close()
	s.fleet.close()
}

// HasLock reports whether the run took the lock, which it does only to change something.
func (s *Session) HasLock() bool { return s.lock != nil }

// World is what is known of the cluster.
func (s *Session) World() *plan.World { return s.world }

// resolve fills in what cluster.yml leaves to the record, and makes that the wanted cluster.
func (s *Session) resolve() error {
	w := s.world
	file := *s.file
	file.KubernetesVersion = cmp.Or(s.heldVersion, file.KubernetesVersion)
	if w.Record.Etcd.Restore != nil {
		file.KubernetesVersion = w.Record.Pinned.KubernetesVersion
	}
	resolved, err := file.Resolve(beforeLearning(w.Record, s.file))
	if err != nil && s.Lenient {
		s.Log.Warnf("%s does not fit the cluster, and `rke up` will refuse it: %v", s.Paths.Config, err)
		running := w.Record.Pinned
		file.PrefixPath, file.KubernetesVersion = cmp.Or(running.PrefixPath, file.PrefixPath, "/"), running.KubernetesVersion
		file.DNS.Provider = cmp.Or(running.DNSProvider, file.DNS.Provider)
		file.Services.Kubelet.ClusterDomain = cmp.Or(running.ClusterDomain, file.Services.Kubelet.ClusterDomain)
		resolved, err = &file, nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Paths.Config, err)
	}
	w.SetConfig(resolved)
	s.addons = nil
	return s.useKeys()
}

// Addresses turns the names and addresses that the operator gave to a flag into addresses.
func (s *Session) Addresses(flag string, names []string) (map[string]bool, error) {
	return s.addressesAmong(s.world.Wanted(plan.AnyNode), flag, names)
}

// KnownAddresses is Addresses for a flag that may also name hosts that only the state file lists.
func (s *Session) KnownAddresses(flag string, names []string) (map[string]bool, error) {
	if s.Lenient && !s.world.Record.Exists() {
		// A host's copy of the state may yet bring hosts that cluster.yml leaves out.
		addresses := map[string]bool{}
		for _, name := range names {
			listed, err := s.Addresses(flag, []string{name})
			if maps.Copy(addresses, listed); err != nil {
				addresses[name] = true
			}
		}
		return addresses, nil
	}
	return s.addressesAmong(slices.Concat(s.world.Wanted(plan.AnyNode), s.world.Hosts), flag, names)
}

func (s *Session) addressesAmong(hosts []*plan.Host, flag string, names []string) (map[string]bool, error) {
	addresses := map[string]bool{}
	for _, name := range names {
		i := slices.IndexFunc(hosts, func(h *plan.Host) bool { return h.Node.Address == name || h.Name() == strings.ToLower(name) })
		if i < 0 {
			return nil, fmt.Errorf("%s: %s has no node with the name or address %q", flag, s.Paths.Config, name)
		}
		addresses[hosts[i].Node.Address] = true
	}
	return addresses, nil
}

// RequireCluster is for commands that have no meaning without a state file.
func (s *Session) RequireCluster() error {
	if s.world.Record.Exists() {
		return nil
	}
	return errors.New("there is no state file at " + s.Paths.State +
		". If the cluster exists, rebuild the file with `rke util get-state-file`; if not, run `rke up`")
}

// Link is a way to a host's Docker socket and ports.
type Link interface {
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	DialDocker(ctx context.Context) (net.Conn, error)
	Close() error
}

var _ Link = (*hosts.Host)(nil)
