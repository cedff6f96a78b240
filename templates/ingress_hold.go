package templates

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
)

// HoldLabel keeps the ingress controller that it names off a node, until a switch reaches that node.
// Otherwise the scheduler would preempt the old controller for its ports, on all nodes at once.
const HoldLabel = "rke.cattle.io/ingress-held"

// WithHold has a controller's DaemonSet heed HoldLabel.
func WithHold(daemonSet *object) (*object, error) {
	var m manifest
	daemonSet = daemonSet.DeepCopy()
	m.editPod(daemonSet, func(p *pod) {
		if a := p.Affinity; a == nil || a.NodeAffinity == nil ||
			a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
			m.fail("addons: DaemonSet %s must keep its required node affinity", daemonSet.GetName())
			return
		}
		terms := p.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for i := range terms {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, corev1.NodeSelectorRequirement{
				Key: HoldLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{daemonSet.GetName()},
			})
		}
	})
	return daemonSet, m.err
}

// HasHold reports whether a DaemonSet, which may be nil, heeds HoldLabel.
func HasHold(daemonSet *object) bool {
	return daemonSet != nil && bytes.Contains(toJSON(daemonSet.Object["spec"]), []byte(HoldLabel))
}
