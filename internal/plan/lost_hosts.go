package plan

import (
	"slices"
	"strconv"
)

// returns is how often a run takes a host back.
const returns = 2

// awaitLostHosts waits for the hosts that dropped out during the run, and reports whether all else should wait too.
func (p *planner) awaitLostHosts() (holds bool) {
	for _, h := range p.Wanted(AnyNode) {
		if (h.Lost || len(p.Run.cutOff[h.Node.Address]) > 0) && p.awaitHost(h, secondChance, "it dropped out") {
			holds = holds || EtcdOrControlPlane(h.Node)
		}
	}
	return holds
}

// retryAbsentHosts asks once more, at the end of a run that took some time, for those that missed its beginning.
func (p *planner) retryAbsentHosts() {
	if !p.idle() || p.Refusal != nil || p.Run.Halted() || !p.Run.changedAHost() {
		return
	}
	for _, h := range p.Wanted(AnyNode) {
		if !h.Seen() && !h.Frozen {
			p.awaitHost(h, "", "it could not be reached when the run began")
		}
	}
}

func (r *Run) changedAHost() bool {
	for a := range r.done {
		if a.Kind == Start || a.Kind == Clean {
			return true
		}
	}
	return false
}

// awaitHost reports whether the host has a try left. It is read whole, so its other steps have to end first.
func (p *planner) awaitHost(h *Host, form, reason string) bool {
	address := h.Node.Address
	tries := p.Run.done[Action{Kind: AwaitHost, Host: address}]
	inVain := func(s Step) bool { return s.Kind == AwaitHost && s.Host == address }
	if h.Skipped || tries >= returns || p.Run.anyFailed(inVain) {
		return false
	}
	if !p.Run.anyBusy(func(s Step) bool { return s.Host == address }) {
		p.add(PhaseState, Action{Kind: AwaitHost, Host: address, Form: form, Version: strconv.Itoa(tries)}, reason)
	}
	return true
}

// noteConnection remembers which steps failed with their host's connection, and lets them be tried again on its return.
func (w *World) noteConnection(o Outcome) {
	r, address := &w.Run, o.Step.Host
	switch h := w.Host(address); {
	case o.Step.Kind == AwaitHost && o.Err == nil:
		for _, a := range r.cutOff[address] {
			delete(r.failed, a)
			r.failures = slices.DeleteFunc(r.failures, func(f Failure) bool { return f.Step.Action == a })
		}
		delete(r.cutOff, address)
	case o.Step.Kind != AwaitHost && r.failed[o.Step.Action] && h != nil && (o.Dropped || o.HostFailed || !h.Seen()):
		if r.cutOff == nil {
			r.cutOff = map[string][]Action{}
		}
		r.cutOff[address] = append(r.cutOff[address], o.Step.Action)
	}
}
