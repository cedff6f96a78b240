package templates

import (
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// scrapeTargets puts an idle pod on the host's network beside each component, with the labels of kubeadm's pod for it.
// Monitoring charts find the components by those labels, and then scrape the pod's address, which is the host's.
func scrapeTargets(m *manifest, in Input) {
	const role = "node-role.kubernetes.io/"
	for _, target := range []struct{ component, role string }{
		{machine.Etcd, config.RoleEtcd}, {machine.ControllerManager, config.RoleControlPlane},
		{machine.Scheduler, config.RoleControlPlane}, {machine.KubeProxy, ""},
	} {
		if target.component == machine.Etcd && in.Cluster.ExternalEtcd() ||
			target.component == machine.KubeProxy && !in.Cluster.Services.KubeProxy.Runs() {
			continue
		}
		m.load("scrape-target")
		set, name := m.find("DaemonSet", "scrape-target"), target.component+"-scrape-target"
		set.SetName(name)
		own := map[string]string{"app.kubernetes.io/name": name}
		kubeadms := map[string]string{"component": target.component, "k8s-app": target.component}
		m.set(set, own, "spec", "selector", "matchLabels")
		m.editPod(set, func(p *pod) {
			p.template.Labels = merged(own, kubeadms)
			if p.place(nil, ""); target.role != "" {
				p.NodeSelector[role+target.role] = "true"
			}
			p.container("pause").Image = in.Cluster.Images().Pause
		})
	}
}
