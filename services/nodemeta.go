package services

import (
	"maps"
	"slices"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

const rolePrefix = "node-role.kubernetes.io/"

// NodeLabels gives the user's labels and one for each role.
func NodeLabels(n config.Node) map[string]string {
	labels := make(map[string]string, len(n.Labels)+len(n.Role))
	if n.IsControlPlane() {
		labels[machine.ControlPlaneLabel] = ""
	}
	maps.Copy(labels, n.Labels)
	for _, role := range n.Role {
		labels[rolePrefix+role] = "true"
	}
	return labels
}

// NodeAnnotations gives the annotations that hold a node's two addresses.
func NodeAnnotations(n config.Node) map[string]string {
	return map[string]string{"rke.cattle.io/external-ip": n.Host(), "rke.cattle.io/internal-ip": internalAddress(n)}
}

// NodeTaints gives the taints that keep pods off a node that is no worker, then the user's.
func NodeTaints(n config.Node) []config.Taint {
	var taints []config.Taint
	forRole := func(role, effect string) {
		if slices.Contains(n.Role, role) && !n.IsWorker() {
			taints = append(taints, config.Taint{Key: rolePrefix + role, Value: "true", Effect: effect})
		}
	}
	forRole(config.RoleControlPlane, "NoSchedule")
	forRole(config.RoleEtcd, "NoExecute")
	for _, taint := range n.Taints {
		// The API server refuses two taints with one key and effect.
		clashes := func(t config.Taint) bool { return t.Key == taint.Key && t.Effect == taint.Effect }
		if !slices.ContainsFunc(taints, clashes) {
			taints = append(taints, config.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return taints
}
