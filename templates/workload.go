package templates

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/config"
)

const (
	workerLabel       = "node-role.kubernetes.io/worker"
	controlPlaneTaint = "node-role.kubernetes.io/controlplane"
)

// place applies a node_selector and a priority class of cluster.yml.
func (p *pod) place(selector map[string]string, priorityClass string) {
	p.NodeSelector = merged(map[string]string{corev1.LabelOSStable: "linux"}, selector)
	p.PriorityClassName = cmp.Or(priorityClass, p.PriorityClassName)
}

// onWorkers keeps pods to the workers, with the user's tolerations or else the usual ones.
func (p *pod) onWorkers(tolerations []config.Toleration, usual []corev1.Toleration) {
	worker := corev1.NodeSelectorRequirement{Key: workerLabel, Operator: corev1.NodeSelectorOpExists}
	p.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{worker}}},
		},
	}}
	if p.Tolerations = usual; len(tolerations) > 0 {
		p.Tolerations = tolerationsOf(tolerations)
	}
}

// spread prefers a node for each replica. Old pods do not count, or a rollout would leave the new ones bunched.
func (p *pod) spread() {
	p.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:  &metav1.LabelSelector{MatchLabels: p.template.Labels},
		MatchLabelKeys: []string{"pod-template-hash"},
	}}
}

func tolerateAll() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

// replicaTolerations let a replica be placed while nodes are still starting, yet leave a node that is drained or dead.
// Where the file picks or taints workers, the replica may have to run on a tainted one, as it could under RKE1.
func replicaTolerations(c *config.Cluster, selector map[string]string) []corev1.Toleration {
	untainted := func(n config.Node) bool { return len(n.Taints) == 0 }
	if len(selector) > 0 || !slices.ContainsFunc(workersOf(c), untainted) {
		return tolerateAll()
	}
	return []corev1.Toleration{
		{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
		{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		{Key: "node.cloudprovider.kubernetes.io/uninitialized", Operator: corev1.TolerationOpExists},
	}
}

func tolerationsOf(tolerations []config.Toleration) []corev1.Toleration {
	var list []corev1.Toleration
	for _, t := range tolerations {
		list = append(list, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value,
			Effect: corev1.TaintEffect(t.Effect), TolerationSeconds: t.TolerationSeconds,
		})
	}
	return list
}

func workersOf(c *config.Cluster) []config.Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n config.Node) bool { return !n.IsWorker() })
}

// strategy is an update_strategy in Kubernetes' form. It always sets both bounds, so that a switch to a type
// that forbids them takes both away.
func strategy(chosen *config.UpdateStrategy, maxUnavailable, maxSurge any) map[string]any {
	bounds := map[string]any{"maxUnavailable": maxUnavailable, "maxSurge": maxSurge}
	if chosen != nil {
		if chosen.Strategy != "" && chosen.Strategy != "RollingUpdate" {
			return map[string]any{"type": chosen.Strategy}
		}
		for name := range bounds {
			if bound := chosen.RollingUpdate[name]; bound != nil {
				bounds[name] = bound
			}
		}
	}
	return map[string]any{"type": "RollingUpdate", "rollingUpdate": bounds}
}

func (m *manifest) setUpdateStrategy(o *object, chosen *config.UpdateStrategy) {
	m.set(o, strategy(chosen, 1, 0), "spec", "updateStrategy")
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// flags spells options as sorted arguments. An empty value gives a bare flag.
func flags(options map[string]string) []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if value := options[name]; value == "" {
			args = append(args, "--"+name)
		} else {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// escapeDollars stops the kubelet from expanding $(NAME) in an argument or a variable.
func escapeDollars(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func setEnv(c *corev1.Container, variables ...corev1.EnvVar) {
	for _, v := range variables {
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == v.Name }); i >= 0 {
			c.Env[i] = v
		} else {
			c.Env = append(c.Env, v)
		}
	}
}

func env(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: escapeDollars(value)}
}
