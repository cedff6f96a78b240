package plan

import (
	"errors"
	"fmt"

	"rke/internal/pure/record"
)

// refusal gives the reason, if there is one, to do nothing at all.
func (p *planner) refusal() error {
	for _, check := range []func() error{
		p.missingRole, p.Ownership, p.unadopted, p.movedEtcd, p.movedPrefix, p.movedRanges,
		p.shrunkQuota, p.revertedHosts, p.unsafeFounding, p.unsafeVersion, p.missingAgent, p.unfitAgent,
		p.unmetNeeds, p.impossibleDrain,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (p *planner) missingRole() error {
	switch {
	case len(p.Config.Nodes) == 0:
		return errors.New("cluster.yml lists no nodes. " +
			"To take the cluster away, list them and run `rke remove`")
	case len(p.shared.etcdServers) == 0 && !p.Config.ExternalEtcd():
		return errors.New("no node has the etcd role. Give it to one, three or five nodes")
	case len(p.shared.apiServers) == 0:
		return errors.New("no node has the controlplane role. Give it to at least one node")
	case p.Record.Etcd.Stage == record.Formed && p.Config.ExternalEtcd() != p.Record.Config.ExternalEtcd():
		return errors.New("a live cluster cannot move between its own etcd and an external one, " +
			"because its data would stay behind. Put services.etcd.external_urls back as it was")
	}
	return nil
}

// ErrNotAdopted is the refusal to change an RKE1 cluster unasked.
var ErrNotAdopted = errors.New("RKE1 made this cluster. " +
	"See what a takeover does with `rke plan`, then run `rke up --adopt`")

func (p *planner) unadopted() error {
	if p.Record.FromRKE1 && !p.Request.Adopt {
		return ErrNotAdopted
	}
	return nil
}

// unsafeFounding refuses to found etcd while a cluster may exist on a host.
func (p *planner) unsafeFounding() error {
	e := p.Record.Etcd
	if e.Stage != record.None && e.Stage != record.Founding {
		return nil
	}
	for _, h := range p.Hosts {
		isSeed, rebuilt := h.Node.Address == e.Seed, p.Request.RebuildEtcd[h.Node.Address]
		switch {
		case !h.Node.IsEtcd() && (!p.Config.ExternalEtcd() || !h.Node.IsControlPlane()), h.Departed && isSeed:
		case h.Departed && !h.Seen() && !p.Record.FromRKE1:
			// Only the seed can hold data before etcd is formed.
		case !h.Seen():
			return fmt.Errorf("cannot reach %s: %s. It may hold a cluster, so no new one was made",
				h.Label(), h.Unreachable)
		case h.hasWAL() && !isSeed && h.Foreign == "" && !p.Config.ExternalEtcd() && !rebuilt:
			return fmt.Errorf("%s holds etcd data, but the state file says that etcd was never formed. "+
				"Get the newest state with `rke util get-state-file`, "+
				"or set that data aside with `rke up --rebuild-etcd %s`", h.Label(), h.Name())
		}
	}
	return nil
}
