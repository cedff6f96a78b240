package plan

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// UpgradeAhead reports whether cluster.yml asks for a version that the record does not have yet.
func (w *World) UpgradeAhead() bool {
	return w.Record.Etcd.Stage == record.Formed && w.Config.KubernetesVersion != w.Record.Pinned.KubernetesVersion
}

// Versions returns the oldest and newest version of these components on our hosts.
func (w *World) Versions(names ...string) (oldest, newest config.Version, ok bool) {
	var all []config.Version
	for _, h := range w.Hosts {
		for _, name := range names {
			if v, runs := h.Runs(name); runs && h.Usable() && !h.Departed {
				all = append(all, v)
			}
		}
	}
	if len(all) == 0 {
		return oldest, newest, false
	}
	return slices.MinFunc(all, config.Version.Compare), slices.MaxFunc(all, config.Version.Compare), true
}

// RunningVersion is the newest version that has had the cluster's data.
func (w *World) RunningVersion() (config.Version, bool) {
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	_, newest, ok := w.Versions(machine.APIServer)
	allSeen := !slices.ContainsFunc(w.Wanted(config.Node.IsControlPlane), func(h *Host) bool {
		return !h.Seen() || !h.Has(machine.APIServer)
	})
	if ok && (allSeen || err != nil || newest.Compare(recorded) > 0) {
		return newest, true
	}
	return recorded, err == nil
}

func (p *planner) unsafeVersion() error {
	running, ok := p.RunningVersion()
	if !ok || !p.UpgradeAhead() {
		return nil
	}
	wanted := p.Config.Version()
	oldest, _, _ := p.Versions(append(controlPlaneComponents(), machine.Kubelet)...)
	switch {
	case wanted.Minor < running.Minor:
		return fmt.Errorf("the cluster runs %s and cluster.yml says %s. "+
			"Kubernetes cannot go back a minor version. "+
			"Set kubernetes_version to %s, or restore a snapshot from before the upgrade", running, wanted, running)
	case wanted.Minor > running.Minor+1:
		var steps []string
		for _, v := range config.UpgradePath(running, wanted) {
			steps = append(steps, v.String())
		}
		return fmt.Errorf("the cluster runs %s, and Kubernetes goes up one minor version at a time: %s. "+
			"Take these steps one by one, or all in one run with `rke up --step-through`",
			running, strings.Join(steps, ", then "))
	case wanted.Minor > running.Minor && p.Record.Takeover.Converting:
		return fmt.Errorf("a takeover keeps the minor version. Set kubernetes_version to %s "+
			"and finish it first, or do both with `rke up --adopt --step-through`", running)
	case wanted.Minor > running.Minor && oldest.Major > 0 && oldest.Minor < running.Minor:
		return fmt.Errorf("the upgrade from %s to %s is unfinished. "+
			"Set kubernetes_version to %s and run `rke up` first, or use `rke up --step-through`",
			oldest, running, running)
	}
	return p.KubeletSkew()
}

// maxKubeletSkew is how many minors Kubernetes lets a kubelet be behind its API server.
const maxKubeletSkew = 3

// KubeletSkew refuses a version that would be too far ahead of a node that this run cannot upgrade.
func (w *World) KubeletSkew() error {
	for _, h := range w.Wanted(AnyNode) {
		v, err := config.ParseVersion(w.API.Nodes[h.Name()].KubeletVersion)
		if wanted := w.Config.Version(); err == nil && !h.changeable() && wanted.Minor > v.Minor+maxKubeletSkew {
			return fmt.Errorf("%s is left out or down, and its kubelet, %s, cannot work with an API server of %s. "+
				"Upgrade that host first, or delete it from cluster.yml", h.Label(), v, wanted)
		}
	}
	return nil
}

// Reached reports whether every node that has joined runs this version and is healthy, and the add-ons too.
func (w *World) Reached(v config.Version) bool {
	oldest, newest, _ := w.Versions(append(controlPlaneComponents(), machine.Kubelet, machine.KubeProxy)...)
	if oldest != v || newest != v || w.Record.Takeover.Converting {
		return false
	}
	health := Health{Healthy: true}
	for _, h := range w.Wanted(AnyNode) {
		if n, joined := w.API.Nodes[h.Name()]; n.CordonedByUs || n.Trial != nil {
			return false
		} else if joined && !h.Frozen {
			w.judgeHost(&health, h)
		}
	}
	w.judgeAddons(&health)
	return health.Healthy
}

// judgeUpgrade shows the hosts that an upgrade has yet to reach.
func (w *World) judgeUpgrade(r *Health) {
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	if err != nil || w.Record.FromRKE1 {
		return
	}
	var behind []string
	for _, h := range only(w.Wanted(AnyNode), (*Host).Usable) {
		for _, name := range append(controlPlaneComponents(), machine.Kubelet, machine.KubeProxy) {
			if v, runs := h.Runs(name); runs && v.Compare(recorded) != 0 {
				r.UpgradingFrom, behind = v.String(), append(behind, h.Name())
				break
			}
		}
	}
	if len(behind) > 0 {
		r.Warn("the upgrade from %s to %s is unfinished on %s; `rke up` finishes it",
			r.UpgradingFrom, recorded, someOf(behind))
	}
}

// prepareUpgrade does all that can fail without harm, and only then records the new version.
func (p *planner) prepareUpgrade() {
	if len(p.etcd.Alarms) > 0 {
		p.Refusal = fmt.Errorf("the change to %s was not begun, because %w. Or set kubernetes_version back to %s, "+
			"so that `rke up` can repair etcd first", p.Config.KubernetesVersion, p.etcd.alarmRefusal(p.etcd.Alarms[0]),
			p.Record.Pinned.KubernetesVersion)
		return
	}
	ready := !p.pulling
	for _, h := range p.Wanted(EtcdOrControlPlane) {
		if !h.Usable() {
			ready = false
			p.block("the change to %s was not begun, because it needs %s", p.Config.KubernetesVersion, h.Label())
		}
	}
	if m, sick := p.etcd.find(func(m Member) bool { return !m.Healthy }); sick {
		if m.Host != nil && p.awaitRecovery(PhaseEtcd, m.Host, machine.Etcd) {
			return
		}
		if ready = false; !isReportedAbsent(m.Host) {
			p.block("the change to %s was not begun, because etcd on %s is not a healthy voter. "+
				"Set kubernetes_version back to %s and run `rke up` to repair it first",
				p.Config.KubernetesVersion, m.Label(), p.Record.Pinned.KubernetesVersion)
		}
	}
	for _, h := range p.Wanted(AnyNode) {
		if h.changeable() && h.Healthy(machine.Containerd) && !p.Run.Did(Prefetch, h.Node.Address, "") {
			if ready = false; p.ensureImagesSent(h) {
				p.add(PhaseImages, Action{Kind: Prefetch, Host: h.Node.Address}, "an upgrade pulls every image first")
			}
		}
	}
	for v := p.EtcdVersion(); v != config.NextEtcd(v, p.Config.EtcdVersion()); {
		v = config.NextEtcd(v, p.Config.EtcdVersion())
		ready = p.ensureEtcdImage(v) && ready
	}
	if ready && p.ensureSnapshot("the version is about to change") {
		reason := "kubernetes_version is " + p.Config.KubernetesVersion + ", not " + p.Record.Pinned.KubernetesVersion
		p.save(amendVersion, "", reason)
	}
}

func (p *planner) ensureEtcdImage(v config.Version) (present bool) {
	image := p.Config.EtcdImage(v)
	present = true
	for _, h := range p.wantedEtcd() {
		if h.changeable() && !h.HasImage(image) {
			present = false
			p.add(PhaseImages, Action{Kind: Pull, Host: h.Node.Address, Name: image}, "etcd is to run it")
		}
	}
	return present
}

// nextEtcdVersion takes etcd one version along its own path, once every member has made the last.
func (p *planner) nextEtcdVersion() verdict {
	current := p.EtcdVersion()
	next := config.NextEtcd(current, p.Config.EtcdVersion())
	lagging := p.etcd.count(func(m Member) bool {
		return !stayingVoter(m) || !m.Host.changeable() || !m.Host.settled(machine.Etcd)
	})
	if next == current || lagging > 0 || p.Record.Etcd.Restore != nil {
		return pass
	}
	ready := p.ensureEtcdImage(next)
	// A member refuses to start two minors ahead of the version that the cluster has agreed on.
	agreed := Action{Kind: AwaitEtcdVersion, Name: fmt.Sprintf("%d.%d", current.Major, current.Minor)}
	if next.Minor > current.Minor && p.Run.done[agreed] == 0 {
		ready = false
		p.add(PhaseEtcd, agreed, "etcd goes up one minor version at a time")
	}
	if current.Minor == 5 && next.Minor > 5 {
		for _, h := range p.wantedEtcd() {
			if !p.Run.Did(CheckV2Store, h.Node.Address, "") {
				ready = false
				p.etcdStep(CheckV2Store, h, "etcd 3.6 cannot read data of the v2 API")
			}
		}
	}
	if ready {
		p.save(amendEtcdVersion, "", "etcd goes from "+current.String()+" to "+next.String())
	}
	return acting
}

// etcdLags reports whether etcd has yet to run, on every member, the version that goes with this
// Kubernetes. A member outside --limit may stay on an older patch.
func (p *planner) etcdLags() bool {
	if p.Config.ExternalEtcd() || p.Record.Etcd.Restore != nil {
		return false
	}
	current := p.EtcdVersion()
	return current.Minor < p.Config.EtcdVersion().Minor || slices.ContainsFunc(p.wantedEtcd(), func(h *Host) bool {
		v, runs := h.Runs(machine.Etcd)
		return h.changeable() && !h.settled(machine.Etcd) || h.Usable() && runs && v.Minor != current.Minor
	})
}

// changesVersion reports whether any of these components runs another Kubernetes than the wanted.
func (p *planner) changesVersion(names ...string) bool {
	oldest, newest, ok := p.Versions(names...)
	return ok && (oldest != p.Config.Version() || newest != oldest)
}
