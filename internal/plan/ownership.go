package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// Ownership is the first gate, which every command that changes a host passes: do cluster.yml, the
// state file and the hosts speak of one cluster? One host that says no stops every change.
func (w *World) Ownership() error {
	if w.gateOff == ownershipGate {
		return nil
	}
	return cmp.Or(
		w.CheckStateFile(), w.foreignHost(), w.renamedCopy(), w.outdatedFile(), w.unknownControlPlane(), w.clonedHost(),
	)
}

// mayErase reports whether the operator has named the host with --clean-host.
func (w *World) mayErase(h *Host) bool { return w.Request.CleanHosts[h.Node.Address] }

// foreignHosts are the hosts of cluster.yml that hold another cluster, and that the operator has not given up.
func (w *World) foreignHosts() []*Host {
	return only(w.Hosts, func(h *Host) bool { return !h.Departed && h.Foreign != "" && !w.mayErase(h) })
}

func describeForeign(hosts []*Host) string {
	var list []string
	for _, h := range hosts {
		list = append(list, h.Label()+" holds "+h.Foreign)
	}
	return strings.Join(list, "; ")
}

// flagValue names hosts as a flag takes them. A departed host's name may have passed to another.
func flagValue(hosts []*Host) string {
	var list []string
	for _, h := range hosts {
		if h.Departed {
			list = append(list, h.Node.Address)
		} else {
			list = append(list, h.Name())
		}
	}
	return strings.Join(list, ",")
}

// CheckStateFile refuses a state file that does not belong to the hosts of cluster.yml. The hosts that
// only the file itself lists prove nothing: another cluster's state lists that cluster's.
func (w *World) CheckStateFile() error {
	foreign := w.foreignHosts()
	isOurs := w.Record.Etcd.Stage == record.Formed && slices.ContainsFunc(w.Wanted(AnyNode), (*Host).inUse)
	if len(foreign) == 0 || isOurs {
		return nil
	}
	cause := "there is no state file, but the hosts are in use"
	if w.Record.Exists() {
		cause = "the state file is not that of the cluster on the hosts"
	}
	return errors.New(cause + ": " + describeForeign(foreign) + ". " +
		"If this is your cluster, rebuild its state file with `rke util get-state-file`. " +
		"To erase a host and use it for a new cluster, run `rke up --clean-host HOST`")
}

func (w *World) foreignHost() error {
	foreign := w.foreignHosts()
	if len(foreign) == 0 {
		return nil
	}
	return fmt.Errorf("host %s. If the address is a mistake, correct cluster.yml. "+
		"To erase what the host holds and use it here, run `rke up --clean-host %s`",
		describeForeign(foreign), flagValue(foreign))
}

// sharesHost reports whether cluster.yml lists a host of the recorded cluster, under whatever address.
func (w *World) sharesHost() bool {
	return slices.ContainsFunc(w.Wanted(AnyNode), func(h *Host) bool {
		return h.Usable() && h.marked() || lists(w.Record.Nodes(), h.Node.Address)
	})
}

// dropped returns the recorded hosts that cluster.yml has just left out, but for those that have
// only changed their address, and those that the operator has given up.
func (w *World) dropped() []*Host {
	return only(w.Hosts, func(h *Host) bool {
		return h.Departed && lists(w.Record.Nodes(), h.Node.Address) && w.twinOf(h) == nil && !w.mayErase(h) &&
			(h.Seen() || w.successorOf(h) == nil)
	})
}

// renamedCopy refuses what looks like a new cluster's file beside a live cluster's state. New hosts
// alone do not: that is how a cluster is moved.
func (w *World) renamedCopy() error {
	if w.Record.Etcd.Stage != record.Formed || w.Record.Config == nil {
		return nil
	}
	was, now := w.Record.Config.ClusterName, w.Config.ClusterName
	if was == "" || was == now || len(w.dropped()) == 0 {
		return nil
	}
	return fmt.Errorf("the state file is that of cluster %q, but cluster.yml names %q and leaves out %s, "+
		"which would be erased. To build a new cluster, use a directory without this state "+
		"file, and none of its hosts. To move %[1]q to these hosts, set cluster_name back, run `rke up`, "+
		"and rename it afterwards",
		was, now, Labels(w.dropped()))
}

// outdatedFile refuses to undo what the cluster gained after the local state file was written.
// Whoever wrote this cluster.yml may never have heard of it.
func (w *World) outdatedFile() error {
	if !w.localRecord.Exists() {
		return nil
	}
	var losses []string
	unknown := only(w.dropped(), func(h *Host) bool { return !lists(w.localRecord.Nodes(), h.Node.Address) })
	for _, h := range unknown {
		losses = append(losses, "erase "+h.Label())
	}
	losses = append(losses, w.rolesNeverKnown()...)
	wanted := w.Config.Services.KubeAPI.SecretsEncryptionConfig
	encryptedSince := w.localRecord.Encryption.Config == "" && w.Record.Encryption.Config != ""
	if encryptedSince && !wanted.Enabled && !wanted.LeftOut() {
		losses = append(losses, "decrypt all Secrets")
	}
	losses = append(losses, w.settingsNeverKnown()...)
	if len(losses) == 0 {
		return nil
	}
	remedy := "If this cluster.yml is what you want, first run `rke util get-state-file`"
	if len(unknown) == len(losses) {
		remedy += ", or add --clean-host " + flagValue(unknown)
	}
	return fmt.Errorf("this directory is older than the cluster, and its cluster.yml would %s. "+
		"Use the newest cluster.yml. %s", strings.Join(losses, ", "), remedy)
}

// settingsNeverKnown are the losses from settings that the cluster has changed since the local state file.
func (w *World) settingsNeverKnown() (losses []string) {
	had, present := w.localRecord.Config, w.Record.Config
	if had == nil || present == nil {
		return nil
	}
	if outdated := w.recipientsAreOutdated(); outdated && len(had.EncryptTo()) == 0 {
		losses = append(losses, "stop encrypting snapshots")
	} else if outdated {
		losses = append(losses, "encrypt snapshots to former keys")
	}
	if had.APIVirtualIP == w.Config.APIVirtualIP && !slices.Contains([]string{"", had.APIVirtualIP},
		present.APIVirtualIP) {
		losses = append(losses, "take the API off "+present.APIVirtualIP)
	}
	if present.OpensHealthChecks() && !had.OpensHealthChecks() && !w.Config.OpensHealthChecks() {
		losses = append(losses, "close the health checks that a load balancer asks")
	}
	return losses
}

// unknownControlPlane finds a directory so old that no host that it lists has a copy of the state any more.
func (w *World) unknownControlPlane() error {
	// Later in a run, a proxy's health may be older news than the cleaning of its servers.
	if len(w.APIHosts()) > 0 || len(w.Run.done) > 0 {
		return nil
	}
	known := map[string]bool{}
	for _, h := range w.Hosts {
		known[h.Node.InternalAddress] = known[h.Node.InternalAddress] || !h.Blank()
	}
	for _, n := range w.Record.Known() {
		if h := w.Host(n.Address); h != nil && !h.Blank() {
			known[n.InternalAddress] = true
		}
	}
	for _, h := range w.Hosts {
		servers := services.ProxiedServers(h.Disk.Files)
		if h.Usable() && h.Healthy(machine.APIProxy) && len(servers) > 0 &&
			!slices.ContainsFunc(servers, func(address string) bool { return known[address] }) {
			return fmt.Errorf("this directory is older than the cluster: %s is served by a control plane on %s, "+
				"which it does not know. Use the newest cluster.yml, "+
				"and run `rke util get-state-file`",
				h.Label(), strings.Join(servers, ", "))
		}
	}
	return nil
}

func (w *World) rolesNeverKnown() (losses []string) {
	then := map[string]config.Node{}
	for _, n := range w.localRecord.Nodes() {
		then[n.Address] = n
	}
	for _, now := range w.Record.Nodes() {
		old, knew := then[now.Address]
		h := w.Host(now.Address)
		for _, role := range now.Role {
			gained := knew && !slices.Contains(old.Role, role)
			if gained && h != nil && !h.Departed && !slices.Contains(h.Node.Role, role) {
				losses = append(losses, "take the "+role+" role from "+h.Label())
			}
		}
	}
	return losses
}

// cleanForeignHosts erases the hosts that the operator named. Any other has led to a refusal.
func (p *planner) cleanForeignHosts() {
	for _, h := range p.Wanted(AnyNode) {
		if h.Foreign != "" && p.mayErase(h) {
			reason := "it holds " + h.Foreign + ", and --clean-host names it; its snapshots go too"
			p.add(PhaseCleanup, Action{Kind: Clean, Host: h.Node.Address}, reason)
		}
	}
}
