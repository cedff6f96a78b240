package cluster

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"rke/internal/pure/config"
	"rke/templates"
)

// upgradeWarnings says what in the cluster may not work on the wanted minor, if that is a new one.
// What cannot be checked is a warning too: none of this stops an upgrade.
func (s *Session) upgradeWarnings(ctx context.Context) []string {
	w := s.world
	wanted := w.Config.Version()
	recorded, err := config.ParseVersion(w.Record.Pinned.KubernetesVersion)
	if err != nil || wanted.Minor <= recorded.Minor || s.access == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	var warnings []string
	for _, check := range []func(context.Context) ([]string, error){s.helmWarnings, s.keptAddonWarnings} {
		found, err := check(ctx)
		if err != nil {
			found = append(found, "a check could not be made: "+err.Error())
		}
		for _, warning := range found {
			warnings = append(warnings, fmt.Sprintf("Before %s: %s", wanted, warning))
		}
	}
	return warnings
}

func (s *Session) helmWarnings(ctx context.Context) ([]string, error) {
	conflicts, err := s.access.kube.HelmConflicts(ctx, s.world.Config.KubernetesVersion)
	for i, conflict := range conflicts {
		conflicts[i] = "upgrade Helm release " + conflict
	}
	return conflicts, err
}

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
	return []keptProduct{
		{templates.Network, "Canal", newerNetwork, "kube-system", "canal", "calico-node", calico},
		{templates.Network, "Calico", newerNetwork, "kube-system", "calico-node", "calico-node", calico},
		{templates.Ingress, "ingress-nginx", "set ingress.provider to traefik", "ingress-nginx", "nginx-ingress-controller", "", nginx},
	}
}

func (s *Session) keptAddonWarnings(ctx context.Context) ([]string, error) {
	w := s.world
	var warnings []string
	for _, product := range keptProducts() {
		if settings, ok := w.Record.Takeover.Kept[product.addon]; !ok || !templates.HasFingerprint(w.Config, product.addon, settings) {
			continue
		}
		image, err := s.access.kube.DaemonSetImage(ctx, product.namespace, product.daemonSet, product.container)
		if err != nil {
			return warnings, err
		}
		if warning := product.pastItsRange(image, w.Config.Version()); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings, nil
}

// taggedVersion reads tags such as v3.28.1 and nginx-1.11.5-rancher1.
var taggedVersion = regexp.MustCompile(`:(?:nginx-|v)?(\d+\.(\d{1,3})\.\d+)[^/]*$`)

func (p keptProduct) pastItsRange(image string, kubernetes config.Version) string {
	if image == "" {
		return ""
	}
	version, last := "in image "+image, 0
	if m := taggedVersion.FindStringSubmatch(image); m != nil {
		minor, _ := strconv.Atoi(m[2]) // three digits at most
		version, last = m[1], p.lastMinor[minor]
	}
	tested := "is not known to work on it"
	switch {
	case kubernetes.Minor <= last:
		return ""
	case last > 0:
		tested = fmt.Sprintf("is tested only up to Kubernetes 1.%d", last)
	}
	return fmt.Sprintf("RKE1's %s %s is kept as it is, and %s. To replace it, %s", p.name, version, tested, p.remedy)
}
