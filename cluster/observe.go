package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/preflight"
)

// A look reads something off the main goroutine. The update that it returns puts that into the world.
type (
	look   func(context.Context) update
	update func()
)

func (s *Session) lookAll(ctx context.Context, looks []look) {
	for _, apply := range each(s.Concurrency, looks, func(l look) update { return l(ctx) }) {
		apply()
	}
	s.updateRoutes()
}

// Observe reads the hosts, etcd and the API, and takes up a newer state if a host has one.
func (s *Session) Observe(ctx context.Context) error {
	task := s.Progress.Begin("dialer", "", fmt.Sprintf("Reading %d host(s)", len(s.world.Hosts)))
	err := s.observe(ctx, s.SSHWait)
	task.End(err)
	return err
}

func (s *Session) observe(ctx context.Context, sshWait time.Duration) error {
	w := s.world
	if err := s.applyLimit(); err != nil {
		return err
	}
	s.observeHosts(ctx, w.Hosts, sshWait)
	if changed, err := s.learnRecord(); err != nil {
		return err
	} else if changed {
		// Other keys open other doors, and the newer state may know other hosts.
		if err := s.applyLimit(); err != nil {
			return err
		}
		s.observeHosts(ctx, w.Hosts, 0)
	}
	s.observeServices(ctx, slices.ContainsFunc(w.Hosts, func(h *plan.Host) bool { return !h.Seen() && h.Node.IsEtcd() }))
	if s.UpdateOnly {
		s.observeHosts(ctx, s.thawNewNodes(), sshWait)
	}
	return context.Cause(ctx)
}

func (s *Session) observeHosts(ctx context.Context, hosts []*plan.Host, sshWait time.Duration) {
	var looks []look
	for _, h := range hosts {
		if !h.Skipped {
			looks = append(looks, s.lookAtHost(h, sshWait))
		}
	}
	s.lookAll(ctx, looks)
	s.world.HostKeys = s.fleet.learntKeys()
	s.world.SetRecord(s.world.Record, s.world.StateFile)
	s.updateRoutes()
}

// observeServices reads the API, and etcd too if what came with the hosts is not enough.
func (s *Session) observeServices(ctx context.Context, withEtcd bool) {
	var looks []look
	if withEtcd {
		looks = append(looks, s.lookAtEtcd())
	}
	s.world.API.Known = false
	if len(s.world.APIHosts()) > 0 {
		// If this fails, a ReadAPI step tries again and reports it.
		read := s.readAPI()
		looks = append(looks, func(ctx context.Context) update {
			apply, _ := read(ctx)
			return apply
		})
	}
	s.lookAll(ctx, looks)
}

// recheck reads the health of everything again. Disks change only by our own steps.
func (s *Session) recheck(ctx context.Context) {
	looks := []look{s.lookAtEtcd()}
	for _, h := range s.world.Hosts {
		if h.Seen() {
			looks = append(looks, s.lookAtContainers(h))
		}
	}
	s.lookAll(ctx, looks)
	s.observeServices(ctx, false)
}

// applyLimit freezes the hosts outside --limit. Keepers are still read: they hold etcd, the
// lock and the state.
func (s *Session) applyLimit() error {
	limit, err := s.Addresses("--limit", s.Limit)
	if err != nil {
		return err
	}
	recorded := map[string]config.Node{}
	for _, n := range s.world.Record.Nodes() {
		recorded[n.Address] = n
	}
	// As in RKE1, --update-only means nothing for a new cluster or a change to its core.
	s.UpdateOnly = s.UpdateOnly && !slices.ContainsFunc(s.world.Hosts, func(h *plan.Host) bool {
		old := recorded[h.Node.Address]
		return h.Departed && plan.Keeper(old) || !h.Departed && (old.IsEtcd() != h.Node.IsEtcd() || old.IsControlPlane() != h.Node.IsControlPlane())
	})
	for _, h := range s.world.Hosts {
		h.Frozen = len(limit) > 0 && !limit[h.Node.Address] || s.UpdateOnly && !h.Departed
		// A new address is about to be recorded, so the ownership gate has to see what is there.
		_, isRecorded := recorded[h.Node.Address]
		h.Skipped = (h.Frozen && (isRecorded || h.Departed) || s.OnlyKeepers) && !plan.Keeper(h.Node) && !plan.Keeper(recorded[h.Node.Address])
	}
	return nil
}

// thawNewNodes returns the hosts that --update-only is for: workers that are new, or whose Node is not
// as wanted. As in RKE1, etcd and control plane hosts get their labels and no change of a container.
func (s *Session) thawNewNodes() []*plan.Host {
	w := s.world
	var thawed []*plan.Host
	limit, _ := s.Addresses("--limit", s.Limit) // applyLimit has checked them
	all := s.coreIsUnfinished()
	for _, h := range w.Wanted(plan.AnyNode) {
		if len(limit) > 0 && !limit[h.Node.Address] {
			continue
		}
		n := w.API.Nodes[h.Name()]
		var due bool
		switch {
		case plan.Keeper(h.Node):
			due = w.API.Known && n.Ready && !n.Matches(h.Want.Meta) && h.UpToDate()
		case w.API.Known:
			due = !n.Ready || !n.Matches(h.Want.Meta)
		default:
			due = !slices.ContainsFunc(w.Record.Nodes(), sameAddress(h))
		}
		if all || due {
			h.Frozen, h.Skipped = false, false
			thawed = append(thawed, h)
		}
	}
	return thawed
}

// coreIsUnfinished reports whether an earlier run recorded a new cluster, a new keeper or a restore,
// and stopped short. --update-only means nothing for those.
func (s *Session) coreIsUnfinished() bool {
	w := s.world
	return !preflight.Live(w.Record) || w.Record.Etcd.Restore != nil || slices.ContainsFunc(w.Wanted(plan.Keeper), func(h *plan.Host) bool {
		_, registered := w.API.Nodes[h.Name()]
		return h.Usable() && !h.Has(machine.Kubelet) && !registered
	})
}

// lookAtEtcd asks every member. Looks can overtake each other, so the one begun last wins.
func (s *Session) lookAtEtcd() look {
	var hosts []*plan.Host
	var asks []func(context.Context) machine.EtcdStatus
	for _, h := range s.world.Hosts {
		if s.access == nil || s.file.ExternalEtcd() || h.Skipped || !h.Node.IsEtcd() && !h.Has(machine.Etcd) && !s.wasEtcd(h) {
			continue
		}
		client, err := s.etcdOn(h)
		hosts = append(hosts, h)
		asks = append(asks, func(ctx context.Context) machine.EtcdStatus {
			if err != nil {
				return machine.EtcdStatus{Problem: err.Error()}
			}
			return client.Status(ctx)
		})
	}
	return func(ctx context.Context) update {
		began := time.Now()
		statuses := each(len(asks)+1, asks, func(ask func(context.Context) machine.EtcdStatus) machine.EtcdStatus { return ask(ctx) })
		return func() {
			if began.Before(s.etcdSeen) {
				return
			}
			s.etcdSeen = began
			for i, h := range hosts {
				h.SetEtcd(statuses[i])
			}
		}
	}
}

func (s *Session) wasEtcd(h *plan.Host) bool {
	return !h.Seen() && slices.ContainsFunc(s.world.Record.Nodes(), func(n config.Node) bool { return n.IsEtcd() && n.Address == h.Node.Address })
}

// unreachable is the update for a host that stopped answering.
func (s *Session) unreachable(h *plan.Host, err error) update {
	return func() {
		h.Unreachable = strings.TrimSpace(err.Error())
		s.world.Render(h)
	}
}

func instancesOf(h *plan.Host) []machine.Instance { return slices.Collect(maps.Values(h.Instances)) }
