package plan

import (
	"maps"
	"slices"

	"rke/internal/pure/machine"
)

// tidyHosts does what nothing else waits for.
func (p *planner) tidyHosts() {
	for _, h := range p.Wanted(AnyNode) {
		if !h.changeable() {
			continue
		}
		if !h.Wants(machine.Snapshots) {
			p.remove(PhaseSnapshots, h, machine.Snapshots, "the host takes no scheduled snapshots")
		} else if m, ok := p.etcd.on(h); ok && stayingVoter(m) && h.settled(machine.Etcd) && !p.startingNode(h) &&
			!p.laneTaken(Lane{h.Node.Address, machine.VirtualIP}) {
			p.bringUp(PhaseSnapshots, h, machine.Snapshots, true)
		}
		p.eraseRemains(h)
		all := machine.Components()
		if !h.settled(all...) || !p.serving(h, all...) || len(h.unwanted()) > 0 {
			continue
		}
		if _, unmarked := h.Want.Marks[machine.OwnerFile]; unmarked {
			p.needFiles(h, stateCopy, "the host is not marked as this cluster's")
		}
		if len(h.Want.Obsolete) > 0 {
			p.needFiles(h, obsoleteFiles, "it holds files that it no longer needs")
		}
		if !h.logsLinked() {
			link := Action{Kind: LinkLogs, Host: h.Node.Address, Version: p.serial()}
			p.add(PhaseCleanup, link, "its containers changed")
		}
	}
}

// startingNode holds back the copying of the snapshot agent, which is large, until the node only waits for its network.
func (p *planner) startingNode(h *Host) bool {
	return (h.Wants(machine.KubeProxy) && !h.Has(machine.KubeProxy) || !h.Has(machine.Kubelet)) &&
		p.Run.Running()+len(p.Steps) > 0
}

func (h *Host) unwanted() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.Instances)), h.Wants)
}

// LogLinks are the names of the links to the host's component logs.
func (h *Host) LogLinks() []string {
	var links []string
	for name, instance := range h.Instances {
		if instance.LogPath != "" {
			links = append(links, name+"_"+instance.ID+".log")
		}
	}
	return links
}

func (h *Host) logsLinked() bool {
	return !slices.ContainsFunc(h.LogLinks(), func(link string) bool { return !slices.Contains(h.Disk.LogLinks, link) })
}
