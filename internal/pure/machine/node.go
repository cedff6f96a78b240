package machine

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Annotations in which rke remembers what it did to a node, so that it never undoes another's work.
const (
	OwnedLabelsAnnotation = "rke.io/labels"
	OwnedTaintsAnnotation = "rke.io/taints"
	CordonAnnotation      = "rke.io/cordoned"
	// TrialAnnotation holds a Trial, from before a node is changed until it has been seen to work.
	TrialAnnotation = "rke.io/trial"
)

// ControlPlaneLabel is upstream's name for the role. Its value is empty, unless someone else has given it one.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// Taint is a node taint. Key and Effect identify it.
type Taint struct{ Key, Value, Effect string }

func (t Taint) id() string { return t.Key + ":" + t.Effect }

// NodeMeta is the part of a Node object that cluster.yml decides.
type NodeMeta struct {
	Labels, Annotations map[string]string
	Taints              []Taint
}

// Node is what the API says of a node.
type Node struct {
	NodeMeta
	Name                    string
	Ready                   bool
	NotReadyReason          string
	Heartbeat               time.Time
	KubeletVersion, Runtime string
	Cordoned, CordonedByUs  bool
	Cores                   int
	InternalIPs             []string
	// Pressure names the conditions under which the kubelet evicts pods, such as DiskPressure.
	Pressure string
	Trial    *Trial
}

// Trial is what a changed node has to show before the next one is changed.
type Trial struct {
	// Seconds is how long its new kubelet has to run without harm.
	Seconds int `json:"seconds"`
	// NewPods says that no container from before that kubelet counts.
	NewPods   bool       `json:"newPods,omitempty"`
	Workloads []Workload `json:"workloads,omitempty"`
	// Retried is set if a later run has changed the node again. A lone pod that has failed is then lost for good.
	Retried bool `json:"-"`
}

// Workload is a controller that had a Ready pod on a node, or such a pod that has no controller we know.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Ready is how many of its replicas were, on all nodes.
	Ready int32 `json:"ready,omitempty"`
	// Unready is how many of its pods on this node were not.
	Unready int `json:"unready,omitempty"`
}

// Occupants are what stands in the way of emptying a node, or of renaming it.
type Occupants struct {
	// Pods, by what a drain has to be allowed before it evicts them.
	Unmanaged, WithLocalData, OfDaemonSets []string
	// Protected are pods whose disruption budget can never allow an eviction, and Held those whose
	// budget allows none at present. Each entry names the budget.
	Protected, Held []string
	// Restartable are those of WithLocalData that the kubelet starts again if their containers go. Crowded are
	// those of them whose budget can never allow them all to be down at once.
	Restartable, Crowded []string
	// Volumes are tied to the node's name.
	Volumes []string
}

// Matches reports whether the node has all of want, and nothing that rke set and want has dropped.
func (n Node) Matches(want NodeMeta) bool {
	next := n.With(want)
	return maps.Equal(n.Labels, next.Labels) && maps.Equal(n.Annotations, next.Annotations) &&
		slices.Equal(n.Taints, next.Taints)
}

// With returns m brought in line with want. Labels and taints that others set are kept.
func (m NodeMeta) With(want NodeMeta) NodeMeta {
	if m.Labels[ControlPlaneLabel] != "" && want.Labels[ControlPlaneLabel] == "" &&
		!slices.Contains(m.owned(OwnedLabelsAnnotation, nil), ControlPlaneLabel) {
		want.Labels = maps.Clone(want.Labels)
		delete(want.Labels, ControlPlaneLabel)
	}
	next := NodeMeta{Labels: m.labelsWith(want), Taints: m.taintsWith(want), Annotations: map[string]string{}}
	maps.Copy(next.Annotations, m.Annotations)
	maps.Copy(next.Annotations, want.Annotations)
	var taints []string
	for _, t := range want.Taints {
		taints = append(taints, t.id())
	}
	next.setOwned(OwnedLabelsAnnotation, slices.Collect(maps.Keys(want.Labels)), roleLabels())
	next.setOwned(OwnedTaintsAnnotation, taints, roleTaints())
	return next
}

func (m NodeMeta) labelsWith(want NodeMeta) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, m.Labels)
	for _, key := range m.owned(OwnedLabelsAnnotation, roleLabels()) {
		delete(labels, key)
	}
	maps.Copy(labels, want.Labels)
	return labels
}

// taintsWith keeps the existing order, so that an unchanged node compares equal.
func (m NodeMeta) taintsWith(want NodeMeta) []Taint {
	pending := map[string]Taint{}
	for _, t := range want.Taints {
		pending[t.id()] = t
	}
	owned := m.owned(OwnedTaintsAnnotation, roleTaints())
	var taints []Taint
	for _, t := range m.Taints {
		if wanted, ok := pending[t.id()]; ok {
			taints = append(taints, wanted)
			delete(pending, t.id())
		} else if !slices.Contains(owned, t.id()) {
			taints = append(taints, t)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(pending)) {
		taints = append(taints, pending[id])
	}
	return taints
}

func (m NodeMeta) owned(annotation string, always []string) []string {
	return append(strings.Split(m.Annotations[annotation], ","), always...)
}

func (m NodeMeta) setOwned(annotation string, ids, always []string) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(always, id) })
	if len(ids) == 0 {
		delete(m.Annotations, annotation)
		return
	}
	slices.Sort(ids)
	m.Annotations[annotation] = strings.Join(slices.Compact(ids), ",")
}

func roleLabels() []string {
	return []string{
		"node-role.kubernetes.io/controlplane",
		"node-role.kubernetes.io/etcd",
		"node-role.kubernetes.io/worker",
	}
}

func roleTaints() []string {
	return []string{"node-role.kubernetes.io/controlplane:NoSchedule", "node-role.kubernetes.io/etcd:NoExecute"}
}
