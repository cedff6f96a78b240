package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// Needs is what the workloads rely on, and by address what the HostsToConvert have.
type Needs struct {
	machine.Needs
	Stock map[string]machine.Stock
	Read  bool
	Err   error
}

// slimMinor is the first Kubernetes without in-tree Ceph volumes, and whose kubelet's image lacks the volume tools.
const slimMinor = 31

// HostsToConvert are those of this run that have RKE1's kubelet.
func (w *World) HostsToConvert() []*Host {
	return only(w.Wanted(AnyNode), func(h *Host) bool {
		return h.Usable() && !h.Frozen && h.FromRKE1(machine.Kubelet)
	})
}

// AsksForNeeds reports whether the Needs decide anything, now or in a later step of --step-through.
func (w *World) AsksForNeeds() bool {
	if !w.API.Known || w.Record.Etcd.Restore != nil {
		return false
	}
	return w.TakesOver() && len(w.HostsToConvert()) > 0 || w.upgradesFromFatKubelet()
}

func (w *World) upgradesFromFatKubelet() bool {
	if !w.UpgradeAhead() {
		return false
	}
	running, ok := w.RunningVersion()
	return ok && running.Minor < min(slimMinor, w.Config.Version().Minor)
}

// unmetNeeds refuses a takeover or an upgrade after which pods would not come back, while nothing of it is recorded.
func (p *planner) unmetNeeds() error {
	var lines []string
	switch {
	case p.Record.Etcd.Stage != record.Formed:
	case p.Record.FromRKE1:
		hosts := p.HostsToConvert()
		if len(hosts) > 0 {
			lines = p.TakeoverObstacles()
		}
		for _, h := range hosts {
			lines = append(lines, p.hostObstacles(h)...)
		}
	case p.upgradesFromFatKubelet() && p.Config.Version().Minor >= slimMinor:
		lines = p.upgradeObstacles()
	}
	if lines = append(lines, p.unknownLeavers()...); len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// requireConvertible is unmetNeeds for a takeover that has begun, which must still be able to make repairs.
func (p *planner) requireConvertible(h *Host) bool {
	if !p.Needs.Read && p.AsksForNeeds() {
		return false
	}
	obstacles := append(p.TakeoverObstacles(), p.hostObstacles(h)...)
	for _, obstacle := range obstacles {
		p.blockOnce(obstacle)
	}
	return len(obstacles) == 0
}

// TakeoverObstacles are those of the cluster as a whole.
func (w *World) TakeoverObstacles() (lines []string) {
	if err := w.Needs.Err; err != nil {
		return []string{fmt.Sprintf("cannot tell what a takeover would do to the workloads. "+
			"If the API is down, repair it with RKE1 first: %v", err)}
	}
	if w.Needs.RancherAgent {
		lines = append(lines, "Rancher manages this cluster's hosts, and its DaemonSet "+
			"cattle-system/cattle-node-agent would put RKE1's containers back. Detach the cluster first, as "+
			"docs/migrating.md describes. Do not delete it in Rancher, which erases its hosts")
	}
	lacksDriver := func(v machine.Volume) bool { return v.MissingDriver != "" }
	lines = append(lines, w.volumesThat(lacksDriver, "have lost their in-tree plugin", "Install the driver")...)
	lines = append(lines, w.missingVolumeTools()...)
	if hosts := only(w.HostsToConvert(), w.lacksISCSI); len(hosts) > 0 {
		lines = append(lines, w.volumesThat(uses(machine.PluginISCSI), "need the host's iscsiadm",
			"Install it on "+abridge(labels(hosts), ", "))...)
	}
	return lines
}

func (w *World) lacksISCSI(h *Host) bool {
	stock, read := w.Needs.Stock[h.Node.Address]
	return read && h.Node.IsWorker() && stock.ISCSIAdm == ""
}

func (w *World) upgradeObstacles() []string {
	if err := w.Needs.Err; err != nil {
		return []string{fmt.Sprintf("cannot tell whether Kubernetes 1.%d can mount every volume: %v", slimMinor, err)}
	}
	gone := w.volumesThat(uses(machine.PluginRBD, machine.PluginCephFS),
		fmt.Sprintf("cannot be mounted from Kubernetes 1.%d on", slimMinor),
		"Move them to Ceph's CSI driver, and until then keep kubernetes_version at "+w.Record.Pinned.KubernetesVersion)
	return append(gone, w.missingVolumeTools()...)
}

// missingVolumeTools trusts an image that the user chose to have them.
func (w *World) missingVolumeTools() []string {
	const remedy = "Set services.kubelet.volume_tools: true"
	kubelet := w.Config.Services.Kubelet
	bindsCeph := func(bind string) bool { return strings.Contains(bind, ":/etc/ceph") }
	switch slim := w.Config.Version().Minor >= slimMinor; {
	case kubelet.VolumeTools:
	case slim && w.Config.SystemImages.Kubelet == "":
		return w.volumesThat(uses(machine.PluginFlex, machine.PluginISCSI, machine.PluginFC, machine.PluginDevice),
			"may need programs, such as mkfs, jq or mount.cifs, that the new kubelet's image lacks", remedy)
	case !slim && !slices.ContainsFunc(kubelet.ExtraBinds, bindsCeph):
		return w.volumesThat(uses(machine.PluginRBD, machine.PluginCephFS), "need the host's /etc/ceph", remedy)
	}
	return nil
}

func uses(plugins ...string) func(machine.Volume) bool {
	return func(v machine.Volume) bool { return slices.Contains(plugins, v.Plugin) }
}

func (w *World) volumesThat(test func(machine.Volume) bool, fault, remedy string) []string {
	var names []string
	for _, v := range w.Needs.Volumes {
		if test(v) && v.MissingDriver != "" {
			names = append(names, fmt.Sprintf("%s (%s, needs the CSI driver %s)", v.Name, v.Plugin, v.MissingDriver))
		} else if test(v) {
			names = append(names, v.Name+" ("+v.Plugin+")")
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("these volumes %s: %s. %s", fault, someOf(names), remedy)}
}
