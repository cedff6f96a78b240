package rke1

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
)

// flagChange is a flag whose default differs from RKE1's in a way that users notice.
type flagChange struct {
	component, flag string
	// usual is the program's own value, and sentence takes the old value and the new.
	usual, sentence string
}

var flagChanges = []flagChange{
	{
		machine.Kubelet, "streaming-connection-idle-timeout", "4h",
		"An idle `kubectl exec`, `attach` or `port-forward` ends after %[2]s, not %[1]s",
	},
	{
		machine.Etcd, "election-timeout", "1000",
		"etcd elects a new leader after %[2]s ms of silence, not %[1]s. " +
			"For slow disks or distant hosts, set heartbeat-interval in services.etcd.extra_args",
	},
}

// changedDefaults compares RKE1's containers with their successors, so it is silent on what cluster.yml pins.
func changedDefaults(w *plan.World) (lines []string) {
	if hosts := fromRKE1(w, machine.APIProxy); len(hosts) > 0 {
		lines = append(lines, "Port 6443 closes to other machines on "+plan.Names(hosts)+
			". Point load balancers and kubeconfigs at control plane hosts")
	}
	for _, change := range flagChanges {
		for _, h := range fromRKE1(w, change.component) {
			from, to := flagsOf(h, change.component, change.flag)
			if from, to = cmp.Or(from, change.usual), cmp.Or(to, change.usual); from != to {
				lines = append(lines, fmt.Sprintf(change.sentence, from, to))
				break
			}
		}
	}
	if gainsFlag(w, machine.ControllerManager, "cluster-signing-key-file") {
		lines = append(lines, "Approved certificate signing requests are signed with the cluster's CA")
	}
	if len(fromRKE1(w, machine.Kubelet)) > 0 && !w.Record.Keys.Custom() {
		lines = append(lines, "Each kubelet gets its own login, and can read only the Secrets of its own pods")
	}
	if len(fromRKE1(w, machine.Kubelet)) > 0 && w.Config.Services.Kubelet.Flag("config") == "" {
		lines = append(lines, "Kubelets get eviction thresholds, and a reserve beside etcd and the control plane, "+
			"where the node is clear of them. Under systemd, a shutdown ends a node's pods for good")
	}
	if len(fromRKE1(w, machine.Snapshots)) > 0 {
		lines = append(lines, "Scheduled snapshots get new names. RKE1's stay, and are no longer pruned")
	}
	if w.Record.FromRKE1 && w.Config.DNS.Provider == config.DNSCoreDNS {
		lines = append(lines, "CoreDNS's autoscaler goes: each `rke up` sizes CoreDNS for the nodes")
	}
	return append(lines, listed("These nodes' InternalIP changes, unless you set internal_address", newNodeIPs(w))...)
}

func flagsOf(h *plan.Host, component, flag string) (from, to string) {
	from, _ = services.Flag(h.Instances[component].Container, flag)
	to, _ = services.Flag(h.Want.Components[component].Container, flag)
	return from, to
}

func gainsFlag(w *plan.World, component, flag string) bool {
	return slices.ContainsFunc(fromRKE1(w, component), func(h *plan.Host) bool {
		from, to := flagsOf(h, component, flag)
		return from == "" && to != ""
	})
}

// newNodeIPs are of the kubelets that RKE1 left to choose an address.
func newNodeIPs(w *plan.World) (changes []string) {
	for _, h := range fromRKE1(w, machine.Kubelet) {
		_, to := flagsOf(h, machine.Kubelet, "node-ip")
		to, _, _ = strings.Cut(to, ",")
		if now := w.API.Nodes[h.Name()].InternalIPs; to != "" && len(now) > 0 && !slices.Contains(now, to) {
			changes = append(changes, fmt.Sprintf("%s (%s to %s)", h.Name(), now[0], to))
		}
	}
	return changes
}
