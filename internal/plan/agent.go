package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/services"
)

// agentVersion is the rke that runs on a host: the one at hand, or else the one that it has.
func (w *World) agentVersion(h *Host) string {
	agent := h.Instances[machine.Snapshots]
	if !h.Has(machine.Snapshots) {
		agent = h.Instances[machine.VirtualIP]
	}
	has := services.AgentVersionOn(h.Disk, agent)
	return cmp.Or(w.Request.AgentVersions[h.Engine.Arch], has)
}

// rke1AgentImage is set if RKE1's program must go on taking the host's snapshots, for want of an rke.
func (w *World) rke1AgentImage(h *Host) string {
	if w.agentVersion(h) != "" {
		return ""
	}
	return services.RKE1AgentImage(h.Instances[machine.Snapshots])
}

// missingAgent refuses to leave an etcd host without the snapshots that cluster.yml asks for.
func (p *planner) missingAgent() error {
	if _, _, on := p.Config.Schedule(); !on {
		return nil
	}
	var hosts, files []string
	for _, h := range p.wantedEtcd() {
		// Cleaning erases the agent, and a restore removes RKE1's container, which is all there is of that one.
		cleaned := h.Foreign != "" && p.Request.CleanHosts[h.Node.Address]
		keeps := !cleaned && (p.agentVersion(h) != "" || p.rke1AgentImage(h) != "" && p.Record.Etcd.Restore == nil)
		inPlay := (h.Usable() || cleaned) && !h.Frozen && h.Engine.Arch != ""
		if inPlay && !keeps && p.Request.AgentVersions[h.Engine.Arch] == "" {
			hosts, files = append(hosts, h.Label()), append(files, "rke_linux-"+h.Engine.Arch)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	slices.Sort(files)
	return fmt.Errorf("%s would take no scheduled snapshots: this rke has no Linux build for them, and they have "+
		"none to keep. Put %s beside this rke, from the release archive or by `make install`. "+
		"To go without scheduled snapshots, set services.etcd.snapshot: false",
		strings.Join(hosts, ", "), strings.Join(slices.Compact(files), " and "))
}

// unfitAgent refuses a setting that the rke on a host may be too old for, if this one cannot replace it.
func (p *planner) unfitAgent() error {
	_, _, scheduled := p.Config.Schedule()
	for _, h := range only(p.Wanted(EtcdOrControlPlane), func(h *Host) bool { return h.Seen() && !h.Frozen }) {
		if h.Engine.Arch == "" || p.Request.AgentVersions[h.Engine.Arch] != "" {
			continue
		}
		var schedule machine.Schedule
		_ = json.Unmarshal(h.Disk.Files[machine.ScheduleFile].Content, &schedule) // without one, nothing encrypts
		var key string
		switch {
		case p.Config.APIVirtualIP != "" && h.Node.IsControlPlane() && !h.Has(machine.VirtualIP):
			key = "api_virtual_ip"
		case len(p.Config.EncryptTo()) > 0 && scheduled && h.Node.IsEtcd() && len(schedule.EncryptTo) == 0:
			key = "encrypt_to"
		default:
			continue
		}
		return fmt.Errorf("%s needs rke to run on %s, and this one has no Linux build for it. Put rke_linux-%s "+
			"beside this rke, from the release archive or by `make install`", key, h.Label(), h.Engine.Arch)
	}
	return nil
}

// KeptAgent says which snapshot agent a host keeps because this rke has none for it, or returns "".
func (w *World) KeptAgent(h *Host) string {
	switch {
	case !h.Usable() || !h.Wants(machine.Snapshots):
		return ""
	case w.rke1AgentImage(h) != "":
		return "RKE1's snapshot agent, whose snapshots need the state file to be restored"
	case w.Request.AgentVersions[h.Engine.Arch] == "":
		return "the snapshot agent of rke " + w.agentVersion(h)
	}
	return ""
}
