package rke1

import (
	"context"
	"fmt"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/templates"
)

// keptProduct is an add-on that RKE1 installed and that may be left running.
type keptProduct struct {
	addon, name, remedy             string
	namespace, daemonSet, container string
	// lastMinor has, by the product's minor version, the last of Kubernetes that its makers tested.
	lastMinor map[int]int
}

func keptProducts() []keptProduct {
	calico := map[int]int{26: 28, 27: 29, 28: 30, 29: 32, 30: 35, 31: 35, 32: 36}
	nginx := map[int]int{9: 29, 10: 30, 11: 30, 12: 32, 13: 33, 14: 34, 15: 35}
	const newerNetwork = "name a copy of the current manifest in network.manifest"
	const traefik = "set ingress.provider to traefik"
	return []keptProduct{
		{templates.Network, "Canal", newerNetwork, "kube-system", "canal", "calico-node", calico},
		{templates.Network, "Calico", newerNetwork, "kube-system", "calico-node", "calico-node", calico},
		{templates.Ingress, "ingress-nginx", traefik, "ingress-nginx", "nginx-ingress-controller", "", nginx},
	}
}

// KeptAddonWarnings name the add-ons of RKE1's that are not known to work on the wanted version.
func (i *Inspector) KeptAddonWarnings(ctx context.Context) ([]string, error) {
	w, api := i.World, i.Fleet.Clients().Kube
	var warnings []string
	for _, product := range keptProducts() {
		if !w.KeepsAddon(product.addon) {
			continue
		}
		image, err := api.DaemonSetImage(ctx, product.namespace, product.daemonSet, product.container)
		if err != nil {
			return warnings, err
		}
		if warning := product.pastItsRange(image, w.Config.Version()); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings, nil
}

func (p keptProduct) pastItsRange(image string, kubernetes config.Version) string {
	if image == "" {
		return ""
	}
	release, last := "in image "+image, 0
	if v, err := templates.ReleaseOf(image); err == nil {
		release, last = v.String(), p.lastMinor[int(v.Minor())]
	}
	tested := "is not known to work on it"
	switch {
	case kubernetes.Minor <= last:
		return ""
	case last > 0:
		tested = fmt.Sprintf("is tested only up to Kubernetes 1.%d", last)
	}
	return fmt.Sprintf("RKE1's %s %s is kept as it is, and %s. To replace it, %s", p.name, release, tested, p.remedy)
}

// workloads has, by add-on, the names that RKE1 gives to its Deployments and DaemonSets.
var workloads = []struct {
	addon string
	names []string
}{
	{templates.Network, []string{"canal", "calico-node", "calico-kube-controllers", "kube-flannel", "weave-net"}},
	{templates.DNS, []string{"coredns", "kube-dns"}},
	{templates.NodeLocal, []string{"node-local-dns"}},
	{templates.Metrics, []string{"metrics-server"}},
	{templates.Ingress, []string{"nginx-ingress-controller"}},
}

// JudgeAddons covers the add-ons that run as RKE1 installed them, of which we render no objects.
func (i *Inspector) JudgeAddons(ctx context.Context, health *plan.Health) {
	var problems map[string]string
	for _, of := range workloads {
		if !i.World.Record.FromRKE1 && !i.World.API.Addons[of.addon].Kept {
			continue
		}
		if problems == nil {
			var err error
			problems, err = i.Fleet.Clients().Kube.WorkloadProblems(ctx, "kube-system", "ingress-nginx")
			if err != nil {
				health.Fail("RKE1's add-ons cannot be checked: %v", err)
				return
			}
		}
		problem, runs := "", false
		for _, name := range of.names {
			if p, ok := problems[name]; ok && problem == "" {
				problem, runs = p, true
			}
		}
		if runs {
			health.AddAddon(of.addon, problem)
		}
	}
}
