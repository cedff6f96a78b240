package plan

import (
	"maps"
	"net/url"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// A member moves to a new address in three stages, so that no peer and no API server ever loses it: it restarts
// to answer at both, its peers and the API servers are told, and it restarts to let go of the old one.

// moves reports whether etcd lists a member that stays at another address than cluster.yml gives it.
func moves(m Member) bool { return m.Leaving == "" && m.PeerURL != services.PeerURL(m.Host.Node) }

func peerAddress(m Member) string {
	if u, err := url.Parse(m.PeerURL); err == nil {
		return u.Hostname()
	}
	return ""
}

// formerAddresses is what the record has to hold once it has taken up cluster.yml.
func (w *World) formerAddresses() map[string][]string {
	if w.Record.Etcd.Stage != record.Formed {
		return nil
	}
	former, etcd := map[string][]string{}, w.Etcd()
	for _, h := range w.Wanted(config.Node.IsEtcd) {
		addresses := w.pastAddresses(h)
		if m, ok := etcd.on(h); ok {
			addresses = append(addresses, peerAddress(m))
		}
		former[h.Node.Address] = distinct(without(without(addresses, h.Node.InternalAddress), ""))
	}
	maps.DeleteFunc(former, func(_ string, addresses []string) bool { return len(addresses) == 0 })
	return former
}

// pastAddresses are those that the record has for the host's member.
func (w *World) pastAddresses(h *Host) []string {
	addresses := slices.Clone(w.Record.Etcd.Former[h.Node.Address])
	for _, n := range w.Record.Nodes() {
		if n.Address == h.Node.Address && n.IsEtcd() {
			addresses = append(addresses, n.InternalAddress)
		}
	}
	return addresses
}

// clientURLs are where API servers may reach a member.
func (m Member) clientURLs() []string {
	urls := []string{services.ClientURL(m.Host.Node)}
	for _, address := range append(slices.Clone(m.former), peerAddress(m)) {
		if m.answersAt(address) {
			urls = append(urls, services.ClientURL(config.Node{Address: address}))
		}
	}
	return urls
}

// answersAt is false of an address that the member's host has lost. Behind NAT it never had its public one.
func (m Member) answersAt(address string) bool {
	return address == m.Host.Node.Host() || !m.Host.lacksAddress(address)
}

// moveDownMember tells its peers at once, if it may be down for want of that, and not just starting.
func (p *planner) moveDownMember() verdict {
	m, ok := p.etcd.find(func(m Member) bool {
		if m.Learner || m.Healthy || !moves(m) || !m.Host.changeable() || m.Host.outdated(machine.Etcd) != "" {
			return false
		}
		return !m.answersAt(peerAddress(m)) || !p.mayYetRecover(m)
	})
	if !ok || p.Run.failedAt(MoveMember, m.address(), "") {
		return pass
	}
	return p.moveMember(m)
}

// moveMembers tells the peers only once each moving member has a certificate for both of its addresses.
func (p *planner) moveMembers() verdict {
	if p.etcd.count(moves) == 0 {
		return p.endMove()
	}
	if v := p.restartMember(moves); v != pass {
		return v
	}
	if m, held := p.etcd.find(func(m Member) bool { return moves(m) && !m.Host.changeable() }); held {
		p.block("no member of etcd moved to its new address, because the run leaves out %s", m.Label())
		return holding
	}
	m, _ := p.etcd.followersFirst(moves)
	return p.moveMember(m)
}

func (p *planner) moveMember(m Member) verdict {
	if !p.affords(Action{Kind: MoveMember, Host: m.address(), Member: m.ID}) {
		return pass
	}
	return p.memberStep(MoveMember, m, "its address is "+m.Host.Node.InternalAddress+", not "+peerAddress(m))
}

func (p *planner) endMove() verdict {
	needsFormer := func(h *Host) bool {
		if !h.Seen() {
			return !h.Departed && h.Node.IsControlPlane()
		}
		return h.Usable() && h.Has(machine.APIServer) && !p.isAlias(h) &&
			(!h.Wants(machine.APIServer) || !h.settled(machine.APIServer))
	}
	if len(p.Record.Etcd.Former) == 0 || p.Run.phaseBusy(PhaseControlPlane) ||
		slices.ContainsFunc(p.Hosts, needsFormer) {
		return pass
	}
	p.save(amendMoved, "", "etcd's peers and clients use the new addresses")
	return acting
}

// moveDetails name the members from whose hosts the new address has to be reached first.
func moveDetails(w *World, s *Step, h *Host) {
	viaVoter(w, s, h)
	for _, m := range w.Etcd().Members {
		if m.Healthy && m.Host != nil && m.Host.Seen() {
			s.Hosts = append(s.Hosts, m.address())
		}
	}
}
