package plan

import (
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/machine"
)

// replicateState puts the record on every etcd and control plane host that can take it.
func (p *planner) replicateState() {
	for _, h := range p.Wanted(EtcdOrControlPlane) {
		if p.UpgradeAhead() && h.Blank() {
			continue // the record may not list it yet, and then nothing would ever clean it
		}
		if _, lags := h.Want.Marks[machine.StateCopyFile]; !lags || !h.Usable() {
			continue
		}
		if p.writeFailed(h) {
			p.leftUndone = true
			continue
		}
		p.stateLags = true
		p.needFiles(h, stateCopy, "its copy of the state is not the newest")
	}
}

func (p *planner) writeFailed(h *Host) bool {
	return p.Run.anyFailed(func(s Step) bool { return s.Kind == WriteFiles && s.Host == h.Node.Address })
}

// Names in a WriteFiles step that are not components.
const (
	stateCopy     = "state"
	obsoleteFiles = "obsolete"
	looseFiles    = "files"
)

func (p *planner) needFiles(h *Host, name, reason string) {
	if p.due[h] == nil {
		p.due[h] = map[string]string{}
	}
	p.due[h][name] = reason
}

// writeDueFiles makes one step a host. A running component's files wait for its turn, since a
// bad file must not lie in wait on every host; those of one that does not exist come along.
func (p *planner) writeDueFiles() {
	for _, h := range p.Hosts {
		due := p.due[h]
		if len(due) == 0 {
			continue
		}
		if p.writeFailed(h) {
			p.leftUndone = true
			continue
		}
		reason := strings.Join(slices.Compact(slices.Sorted(maps.Values(due))), "; ")
		for name, c := range h.Want.Components {
			if h.Wants(name) && !h.Has(name) && len(c.Stale) > 0 && !h.Frozen && !h.RunsDockerPods() {
				due[name] = ""
			}
		}
		if len(h.Want.LooseFiles) > 0 && !h.Has(machine.Kubelet) && !h.Frozen && !h.Departed {
			due[looseFiles] = ""
		}
		if h.Blank() {
			reason = "the host has none"
		}
		names := strings.Join(slices.Sorted(maps.Keys(due)), ",")
		p.add(PhaseFiles, Action{Kind: WriteFiles, Host: h.Node.Address, Name: names, Version: p.serial()}, reason)
	}
}
