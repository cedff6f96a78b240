package plan

import (
	"cmp"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// AddressProbe is the key in Host.Problems of why the API does not answer the host at the virtual address.
// That is kept apart from the agent's own health, so that no rollout depends on the address.
const AddressProbe = "virtual address"

// reconcileAddress starts an agent once its API server has the address in its certificate.
func (p *planner) reconcileAddress() {
	for _, h := range only(p.Wanted(AnyNode), (*Host).changeable) {
		switch {
		case !h.Wants(machine.VirtualIP):
			p.remove(PhaseControlPlane, h, machine.VirtualIP, "the host is not to offer the API's address")
		// Both agents would copy rke to the host.
		case p.laneTaken(Lane{h.Node.Address, machine.Snapshots}) || p.startingNode(h):
		case h.settled(machine.APIServer, machine.Scheduler) && p.serving(h, machine.APIServer):
			p.bringUp(PhaseControlPlane, h, machine.VirtualIP, true)
		}
	}
}

// awaitAddress comes last, since its failure must hold nothing back.
func (p *planner) awaitAddress() {
	if !p.idle() || len(p.due) > 0 || p.Run.Halted() {
		return
	}
	for _, h := range p.Wanted(config.Node.IsControlPlane) {
		wait := Action{Kind: AwaitAddress, Host: h.Node.Address}
		unproven := p.Run.Did(Start, wait.Host, machine.VirtualIP) && p.Run.done[wait] == 0
		if h.changeable() && h.running(machine.VirtualIP) && (unproven || h.Problems[AddressProbe] != "") {
			p.add(PhaseControlPlane, wait, h.Problems[AddressProbe])
		}
	}
}

func predictAddress(_ *World, _ Step, h *Host) error {
	delete(h.Problems, AddressProbe)
	return nil
}

// ensureAddressMovedFor holds back a step that stops an API server until the address cannot be there.
func (p *planner) ensureAddressMovedFor(phase Phase, a Action) bool {
	h := p.Host(a.Host)
	return a.TakesDown()&APIServer == 0 || a.Erases() || h == nil || p.ensureAddressMoved(phase, h, a)
}

// ensureAddressMoved does not ask who holds the address, which may change at any moment.
func (p *planner) ensureAddressMoved(phase Phase, h *Host, before Action) bool {
	move := Action{Kind: MoveAddress, Host: h.Node.Address, Form: string(before.Kind)}
	move.Version = h.Instances[machine.APIServer].ID
	canTakeIt := func(other *Host) bool { return other != h && other.running(machine.VirtualIP) }
	if !h.running(machine.VirtualIP) || !h.Healthy(machine.APIServer) || !h.Usable() ||
		!slices.ContainsFunc(p.apiHosts, canTakeIt) || p.Run.done[move] > 0 || p.Run.failed[move] {
		return true
	}
	p.add(phase, move, "its API server may stop next")
	return false
}

// addressAnswers reports whether the API was seen to answer at cluster.yml's virtual address.
func (w *World) addressAnswers() bool {
	return slices.ContainsFunc(w.Hosts, func(h *Host) bool {
		offers := h.Usable() && h.Wants(machine.VirtualIP) && h.settled(machine.VirtualIP)
		return offers && h.Problems[AddressProbe] == ""
	})
}

func (w *World) addressDifferences() (list []string) {
	if w.Config.APIVirtualIP == "" {
		return nil
	}
	hosts := w.Wanted(config.Node.IsControlPlane)
	if !slices.ContainsFunc(hosts, func(h *Host) bool { return !h.Usable() || h.Wants(machine.VirtualIP) }) {
		list = append(list, "no control plane host is on the network of api_virtual_ip")
	}
	for _, h := range only(hosts, (*Host).changeable) {
		if problem := h.Problems[AddressProbe]; problem != "" && h.running(machine.VirtualIP) {
			list = append(list, h.Label()+": the API does not answer at its virtual address: "+problem)
		}
	}
	return list
}

// AddressHealth is the API's virtual address, and the names of the hosts that have it.
type AddressHealth struct {
	Address string   `json:"address"`
	Holders []string `json:"holders"`
}

// AddressHolders are the cluster's hosts on which an agent has put the address.
func (w *World) AddressHolders(address string) []*Host {
	return only(w.Hosts, func(h *Host) bool { return h.Usable() && slices.Contains(h.Disk.VirtualIPs, address) })
}

// judgeAddress goes by the record: an edit that no `up` has applied is for a plan to show.
func (w *World) judgeAddress(r *Health) {
	address := cmp.Or(w.Record.Config, w.Config).APIVirtualIP
	if address == "" {
		return
	}
	holders := w.AddressHolders(address)
	r.VirtualIP = &AddressHealth{Address: address, Holders: []string{}}
	for _, h := range holders {
		r.VirtualIP.Holders = append(r.VirtualIP.Holders, h.Name())
	}
	switch len(holders) {
	case 0:
		r.Fail("no host within reach holds the API's address %s; `rke logs HOST %s` shows why",
			address, machine.VirtualIP)
	case 1:
	default:
		r.Fail("%s all hold the API's address %s, so ARP does not pass between them", Names(holders), address)
	}
	for _, h := range w.Wanted(config.Node.IsControlPlane) {
		if problem := h.Problems[AddressProbe]; problem != "" && len(holders) == 1 {
			r.Fail("the API does not answer %s at its virtual address: %s", h.Name(), problem)
		}
	}
}
