package templates

import (
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
)

// MigrateSettings gives a copy in which each digest of state format 1 that fits c has become c's settings.
// Any other stays: the state's copy of cluster.yml lacks secrets such as ingress.extra_envs, so only the file fits it.
func MigrateSettings(c *config.Cluster, kept map[string]string) map[string]string {
	kept = maps.Clone(kept)
	for name, fingerprint := range kept {
		if !strings.HasPrefix(fingerprint, "{") && hasFormat1Digest(c, name, fingerprint) {
			kept[name] = Settings(c, name)
		}
	}
	return kept
}

// hasFormat1Digest repeats how format 1 digested an add-on's settings. Released state files depend on every detail.
func hasFormat1Digest(c *config.Cluster, name, digest string) bool {
	settings := settingsOf(c, name)
	of := func(keys ...string) (values []any) {
		for _, key := range keys {
			values = append(values, settings[key])
		}
		return values
	}
	fits := func(parts ...[]any) bool { return Digest(slices.Concat(parts...)) == digest }
	switch name {
	case Network:
		f := c.Network.Flannel()
		flannel := struct{ Prefix, Iface, Backend, Port, VNI string }{f.Prefix, f.Iface, f.Backend, f.Port, f.VNI}
		return fits(of("plugin"), []any{flannel},
			of("calico_iface", "priority_classes", "mtu", "manifest", "node_selector", "tolerations",
				"update_strategy"))
	case DNS:
		rollout := ""
		if s := dnsStrategy(c.DNS.UpdateStrategy); s != nil {
			rollout = Digest(s)
		}
		return fits(of("provider", "upstreamnameservers", "reversecidrs", "stubdomains", "hosts", "priority_classes",
			"node_selector", "tolerations", "linear_autoscaler_params"), []any{rollout})
	case Ingress:
		before := of("provider", "manifest", "network_mode", "http_port", "https_port")
		after := slices.Concat(of("default_ingress_class", "options"), []any{nginxArgs(nil, c.Ingress.ExtraArgs)},
			of("node_selector", "dns_policy", "tolerations", "update_strategy"),
			[]any{new(manifest).extrasOf(c.Ingress)}, of("priority_class"))
		// Between them lay default_backend, which has no effect and which operators are told to remove.
		return fits(before, []any{false}, after) || fits(before, []any{true}, after)
	}
	return false
}
