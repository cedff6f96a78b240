package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/templates"
)

// Differences lists what is not as cluster.yml wants it, or not healthy. It is written apart
// from the rules, so that a rule that wrongly does nothing cannot pass for success.
func (w *World) Differences() []string {
	var list []string
	note := func(format string, args ...any) { list = append(list, fmt.Sprintf(format, args...)) }
	if w.Record.Etcd.Stage != record.Formed {
		note("etcd is not formed")
	}
	if w.UpgradeAhead() {
		note("the cluster is not yet on %s", w.Config.KubernetesVersion)
	}
	if restore := w.Record.Etcd.Restore; restore != nil {
		note("the restore of %s is unfinished", restore.Name)
	} else if w.etcdUpgradeIsDue() {
		note("etcd is not yet on %s", w.Config.EtcdVersion())
	}
	if len(w.API.Leftovers) > 0 && !w.Record.Takeover.Converting {
		note("RKE1 left %s", strings.Join(w.API.Leftovers, ", "))
	}
	list = append(list, w.keyDifferences()...)
	if w.Record.Encryption.Changing() {
		note("the change of secrets encryption is unfinished")
	} else if w.purgeIsDue() {
		note("etcd is yet to be compacted and defragmented after a change of secrets encryption")
	}
	if len(w.Record.Etcd.Former) > 0 && !w.limited() {
		note("etcd's move to new addresses is unfinished")
	}
	etcd := w.Etcd()
	for _, alarm := range etcd.Alarms {
		note("%s", etcd.describeAlarm(alarm))
	}
	for _, m := range etcd.Members {
		if m.Leaving != "" && (m.Host == nil || !m.Host.Frozen) {
			note("etcd on %s is still a member, although %s", m.Label(), m.Leaving)
		}
	}
	for _, h := range w.Hosts {
		for _, difference := range w.hostDifferences(h, etcd) {
			note("%s: %s", h.Label(), difference)
		}
	}
	return slices.Concat(list, w.addressDifferences(), w.addonDifferences())
}

// etcdUpgradeIsDue is false under --limit, which may leave etcd for later.
func (w *World) etcdUpgradeIsDue() bool {
	return !w.Config.ExternalEtcd() && w.EtcdVersion().Compare(w.Config.EtcdVersion()) < 0 && !w.limited()
}

func (w *World) hostDifferences(h *Host, etcd Etcd) []string {
	switch {
	case h.Frozen:
		return nil
	case w.isLeaving(h), w.servesUnseen(h), h.Departed && w.remainsAreDue(h):
		return []string{"it has not been removed"}
	case h.Departed:
		return nil
	case !h.Usable():
		return []string{"it cannot be used"}
	}
	var list []string
	for _, name := range machine.Components() {
		switch {
		case !h.Wants(name):
		case h.outdated(name) != "":
			list = append(list, name+" is not as wanted: "+h.outdated(name))
		case !h.Healthy(name):
			list = append(list, name+" is not healthy: "+h.Problem(name))
		}
	}
	for _, name := range h.unwanted() {
		list = append(list, name+" should not be there")
	}
	if lacking := w.lackingPodImages(h); len(lacking) > 0 {
		list = append(list, "its containerd lacks "+abridge(lacking, ", "))
	}
	if len(h.Want.LooseFiles) > 0 {
		list = append(list, "it does not have "+h.looseFileNames()+" as wanted")
	}
	if held := h.HeldLimits(true); held != "" {
		list = append(list, held)
	}
	if w.remainsAreDue(h) {
		list = append(list, "it has no etcd role, and keeps snapshots or old data of etcd")
	}
	if m, ok := etcd.on(h); h.Node.IsEtcd() && (!ok || !m.Healthy) {
		list = append(list, "it is not a healthy voter of etcd")
	} else if ok && moves(m) {
		list = append(list, "etcd knows it as "+m.PeerURL)
	}
	n := w.nodeOf(h)
	if n.Name != "" && n.Name != h.Name() {
		list = append(list, "its Node is still called "+n.Name)
	}
	list = append(list, w.nodeFaults(h)...)
	schedulable := w.nodeIsUp(h) && n.Matches(h.Want.Meta) && !n.CordonedByUs && n.Trial == nil
	if w.API.Known && len(list) == 0 && !schedulable {
		list = append(list, "its Node is not ready for work "+n.NotReadyReason)
	}
	return list
}

// nodeFaults are those of a Node that may well be Ready.
func (w *World) nodeFaults(h *Host) (faults []string) {
	if pressure := w.nodeOf(h).Pressure; pressure != "" {
		faults = append(faults, "its Node is under "+pressure+", so the kubelet evicts pods")
	}
	if wrong := w.misroutedTo(h); wrong != "" {
		faults = append(faults, "flannel sends its pods' traffic to "+wrong+", which is not the node's address")
	}
	return faults
}

// Problem says why a component is not healthy.
func (h *Host) Problem(name string) string {
	switch instance, ok := h.Instances[name]; {
	case !ok:
		return "it is missing"
	case instance.Restarting:
		return fmt.Sprintf("it keeps exiting with code %d", instance.ExitCode)
	case !instance.Running:
		return "it is stopped"
	}
	return h.Problems[name]
}

func (w *World) addonDifferences() []string {
	if !w.API.Known {
		return []string{"the Kubernetes API does not answer"}
	}
	var list []string
	for _, h := range w.Hosts {
		if h.Frozen && (w.Record.Takeover.Converting || h.Usable() && !h.settled(machine.Kubelet)) {
			return nil // add-ons follow the hosts that --limit left for later
		}
	}
	for _, name := range templates.Names() {
		if err := w.API.Addons[name].Open.Err(); err != nil {
			list = append(list, err.Error())
		} else if w.switchAwaitsOtherHosts(name) {
			continue
		} else if reason := w.addonDifference(name); reason != "" {
			list = append(list, "add-on "+name+" is not as wanted ("+reason+")")
		} else if reason := w.API.Addons[name].NotReady; reason != "" && w.ExpectsReady() {
			list = append(list, "add-on "+name+" is not ready: "+reason)
		}
	}
	return append(list, w.chartDifferences()...)
}
